"""Connect to the OpenAI Agents SDK."""
