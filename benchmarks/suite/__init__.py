"""Tasks on which `auto` is measured, in two halves. `shares.py` runs them.

`auto` may be developed against the tuned half. Whoever develops it should not read the files named
`untuned*`: a task whose code or failure has been studied belongs with the tuned ones.
"""

from suite import tuned, untuned

HALVES = {"tuned": tuned.TASKS, "untuned": untuned.TASKS}
TASKS = {task.name: task for task in (*tuned.TASKS, *tuned.EXTRAS, *untuned.TASKS)}
