"""Q-functions: what each action is worth, given an observation and parameters."""
