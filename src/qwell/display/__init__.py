"""Charts, and what objects show of themselves in a notebook, drawn from plain data."""
