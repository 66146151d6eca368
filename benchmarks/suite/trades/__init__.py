"""The tuned half's own simulators. Each has the `rule` that gives its reference."""
