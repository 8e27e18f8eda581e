"""Models behind an OpenAI-compatible server that the user names."""
