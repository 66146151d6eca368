"""Learning from a fixed set of steps, with no environment to ask."""
