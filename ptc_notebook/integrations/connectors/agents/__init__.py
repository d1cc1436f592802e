"""This package connects to the OpenAI Agents SDK."""
