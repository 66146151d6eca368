"""Environments of every kind, converted once at the edge into rows of numbers."""
