"""Write tools and runs out as source text for production."""
