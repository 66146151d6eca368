import pytest
from PIL import Image
from report_helpers import corridor_run, refusal

import qwell


@pytest.fixture
def run(tmp_path):
    return corridor_run(tmp_path)


def test_watching_to_files(run, tmp_path, cli):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")

    assert cli("watch --json", run, "--to", tmp_path / "a.gif").json["mean_return"] == 1
    with Image.open(tmp_path / "a.gif") as clip:
        assert clip.n_frames == 6  # five steps, and where they ended
        assert clip.width > 6 * 64
    qwell.watch(run, to=tmp_path / "a.mp4", episodes=2)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")[0] == 12


def test_watching_in_a_window(run, monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("qwell.report.clips.frame_rate", lambda task: 1000)
    assert qwell.watch(run).mean == 1
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.event.Event(pygame.QUIT)])
    assert qwell.watch(run) is None


def test_bad_input(run, cli):
    assert ".gif or .mp4" in refusal(cli, "watch", run, "--to", "a.avi")
    assert "episodes" in refusal(cli, "watch", run, "--episodes", "0")
