"""What a record shows when it is looked into: findings, evidence, rehearsals and diffs."""
