"""This package writes tools and runs out as source text for production."""
