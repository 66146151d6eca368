"""Every preset with masks, a Dict, save and load, resume, report and export, in both loops."""

from concurrent.futures import ThreadPoolExecutor

from harness import measure, print_table

from qwell.presets import PRESETS

LOOPS = {"Python": "PanelFerry", "compiled": "CompiledPanelFerry"}


def _row(algo):
    found = {loop: measure("crossing", "cross", algo=algo, env=env) for loop, env in LOOPS.items()}
    python, compiled = (each["cells"] for each in found.values())
    return {
        name: cell if cell == compiled[name] else f"{cell}; compiled: {compiled[name]}"
        for name, cell in python.items()
    }


def crossing(reuse):
    with ThreadPoolExecutor(2) as threads:
        rows = dict(zip(PRESETS, threads.map(_row, PRESETS), strict=True))
    table = [[f"`{algo}`", *cells.values()] for algo, cells in rows.items()]
    print_table("Crossed features", ["preset", *rows["auto"]], table)
