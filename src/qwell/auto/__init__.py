"""How `auto` finds out what a task needs, when its first settings have done all they can."""
