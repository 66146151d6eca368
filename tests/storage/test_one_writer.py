import shutil
from pathlib import Path

from training.helpers import SAMPLES, start

from qwell.storage.run_folder import RunFolder


def test_a_run_folder_takes_one_writer():
    shutil.copytree(SAMPLES / "v3" / "counts", "run")
    with RunFolder(Path("run")):
        assert "Another process" in start("resume run").communicate()[1]
