"""Environments of every kind, converted at this one boundary into rows of numbers."""
