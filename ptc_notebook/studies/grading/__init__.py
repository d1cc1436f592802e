"""Grade answers against what their cases expect."""
