"""Runners play rollouts and call the algorithm on them. There is one for each way to step envs."""
