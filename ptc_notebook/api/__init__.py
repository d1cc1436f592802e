"""The public functions `run`, `execute` and `history`, and `Run`, the handle on a record."""
