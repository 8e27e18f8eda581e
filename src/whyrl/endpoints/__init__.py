"""Models behind an OpenAI-compatible server. No text leaves the machine unless the user names one."""
