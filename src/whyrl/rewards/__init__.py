"""Rewards as sums of named terms: a trained head, a hub classifier, a Python function."""
