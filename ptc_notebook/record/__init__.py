"""A run is a record of events. This package holds them and what derives from them, and does no I/O."""
