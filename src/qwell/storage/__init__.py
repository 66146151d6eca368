"""Files. Nothing is pickled, and each carries a format version."""
