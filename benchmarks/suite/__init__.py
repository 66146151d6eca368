"""Tasks on which `auto` is measured, in two halves. `shares.py` runs them.

`auto` may be developed against the tuned half. Whoever develops it should not read the files named
`untuned*`: a task whose code or failure has been studied belongs with the tuned ones.
"""

from suite import tuned, tuned_actions, untuned, untuned_actions

HALVES = {
    "tuned": tuned.TASKS,
    "untuned": untuned.TASKS,
    "tuned-actions": tuned_actions.TASKS,  # these two have actions of several parts
    "untuned-actions": untuned_actions.TASKS,
}
TASKS = {task.name: task for tasks in (*HALVES.values(), tuned.EXTRAS) for task in tasks}
