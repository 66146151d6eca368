"""Studies made from given scores, and edits to stored ones."""

from pathlib import Path

from qwell.studies.study import RunResult, Study


def scored(*variants, findings=()):
    """A study without curves, whose last variant has the findings in every run."""
    trials = {
        f"v{index}": [
            RunResult(score, [], [], list(findings) * (scores is variants[-1])) for score in scores
        ]
        for index, scores in enumerate(variants)
    }
    return Study("Task", {}, list(range(len(variants[0]))), trials)


def replace_in(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))
