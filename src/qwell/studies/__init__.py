"""`compare`, `ablate` and `tune`: variants trained over many seeds, and the conclusions."""
