"""Observations, actions and masks of any space as rows of numbers, and back."""
