"""Turn a request into Responses items, whichever API or script answers it."""
