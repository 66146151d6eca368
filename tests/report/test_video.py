from pathlib import Path

from PIL import Image

from qwell.report import video


def test_a_gif_has_every_frame_and_is_recognised_as_qwells():
    with video.gif(Path("a.gif"), fps=10) as write_frame:
        for colour in ("red", "green", "blue"):
            write_frame(Image.new("RGB", (8, 8), colour))
    with Image.open("a.gif") as clip:
        assert (clip.n_frames, clip.info["duration"]) == (3, 100)
    Image.new("RGB", (8, 8)).save("other.gif")
    kind, _ = video.CLIPS[".gif"]
    assert kind.recognises(Path("a.gif"))
    assert not kind.recognises(Path("other.gif"))
