"""The one loop and its routes, and the running of programs: afresh, resumed or replayed.

The engine keeps no state of its own that matters. What to do next is always read from the record, so
resuming a run is running the same loop on a copy of its record.
"""
