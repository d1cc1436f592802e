"""Show a study as text, HTML and Markdown."""
