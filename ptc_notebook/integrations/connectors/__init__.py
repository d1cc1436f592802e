"""Bring tools and models in from other libraries and protocols."""
