"""Make tools of Python functions, and take the one path that every call takes."""
