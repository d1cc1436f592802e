"""Search for better instructions and tool descriptions, with the `gepa` library."""
