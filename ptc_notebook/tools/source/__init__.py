"""Find the source of the user's functions and classes, in notebooks and in modules."""
