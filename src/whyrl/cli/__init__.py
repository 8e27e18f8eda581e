"""The `whyrl` command: parse, call the Python function of the same name, show the result."""
