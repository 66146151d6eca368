"""Thin loops that join an environment to a learner, and the decisions between their chunks."""
