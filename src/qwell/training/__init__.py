"""The training loop, its schedules, its callbacks and its checkpoints."""
