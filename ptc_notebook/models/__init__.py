"""A request goes in and Responses items come out, whichever API or script is behind it."""
