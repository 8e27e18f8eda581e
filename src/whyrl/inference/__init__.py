"""The commands that use a model or a reward without training it."""
