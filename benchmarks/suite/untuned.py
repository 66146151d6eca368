"""The half that is kept for the final figure. Do not read this while working on `auto`."""

TASKS = ()
