"""The events of a run, and what derives from them. Nothing here does I/O."""
