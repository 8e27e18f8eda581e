"""Rows, how they are read, and how they are grouped and split."""
