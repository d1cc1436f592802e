"""What users call: `run`, `execute` and their async forms, and `Run`, their handle on a record."""
