"""Adapt other libraries' objects and formats. The core never imports this package."""
