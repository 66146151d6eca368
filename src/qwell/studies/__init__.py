"""Variants over many seeds, and what can be concluded from them."""
