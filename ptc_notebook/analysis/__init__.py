"""Work out findings, evidence, rehearsals and diffs from a run's record."""
