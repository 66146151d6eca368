from pathlib import Path

import pytest

import qwell
from qwell.presets import PRESETS
from qwell.storage.settings_file import read_settings
from qwell.storage.tensors import FORMAT_VERSION
from qwell.studies.folder import StudyPlan, read_study
from studies.helpers import replace_in

pytestmark = pytest.mark.usefixtures("one_core")

CORRIDOR = "qwell/Corridor-v0"


def test_a_study_of_format_2_goes_on_as_it_began(monkeypatch):
    def compare(seeds, a, **settings):
        variants = {"a": a, "b": {"algo": "q-learning"}}
        settings |= {"steps": 400, "max_episode_steps": 20}
        qwell.compare(CORRIDOR, variants, seeds, out="old", progress=False, **settings)

    with monkeypatch.context() as then:
        then.setitem(PRESETS["q-learning"].settings, "learning_rate", 0.3)
        compare(1, {"learner": "linear"})
    replace_in("old/study.json", '"learner": "linear"', '"n_step": 1')  # which chose the learner
    replace_in("old/study.json", f'"format_version": {FORMAT_VERSION}', '"format_version": 2')
    for seeds in (2, 3):
        compare(seeds, {"n_step": 1, "clip_norm": None}, trace_decay=None)
    for variant in "ab":
        first, last = (read_settings(f"old/{variant}/seed-{seed}/config.toml") for seed in (0, 2))
        assert first | {"seed": 2} == last


def plan(settings, **variants):
    return StudyPlan("Task", settings, variants, [0])


def test_a_plan_is_read_as_it_was_saved_and_a_damaged_one_is_refused(tmp_path):
    saved = plan({"steps": 5}, a={}, b={"gamma": 0.5})
    saved.save(tmp_path)
    assert StudyPlan.read(tmp_path) == saved
    with pytest.raises(qwell.InputError, match="No seed in"):
        read_study(tmp_path)
    replace_in("study.json", '"seeds"', '"weeds"')
    with pytest.raises(qwell.InputError, match="is damaged"):
        StudyPlan.read(tmp_path)


def test_variants_may_join_a_study_but_not_change():
    stored = plan({"steps": 5, "atoms": 3}, a={"gamma": 0.5})
    plan({"steps": 5}, a={"gamma": 0.5}, b={}).require_same(stored, Path("old"), {"atoms"})
    with pytest.raises(qwell.InputError, match="has atoms=3, not None"):
        plan({"steps": 5}, a={"gamma": 0.5}).require_same(stored, Path("old"), set())
    with pytest.raises(qwell.InputError, match="has a="):
        plan({"steps": 5}, a={"gamma": 0.9}).require_same(stored, Path("old"), {"atoms"})
