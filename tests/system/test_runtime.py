from types import SimpleNamespace

import jax

from qwell.system import runtime


def test_options_are_put_back():
    before = jax.config.values["jax_debug_nans"]
    with runtime.jax_options(jax_debug_nans=not before):
        assert jax.config.values["jax_debug_nans"] != before
    assert jax.config.values["jax_debug_nans"] == before


def test_only_large_work_leaves_the_cpu(monkeypatch):
    monkeypatch.setattr(runtime, "host", lambda: "cpu")
    small = SimpleNamespace(weight_count=1000)
    assert runtime.device_for(small) == "cpu"
    assert runtime.device_for(small, compiled_envs=runtime.LEAST_COMPILED_ENVS) is None
    assert runtime.device_for(SimpleNamespace(has_convolutions=True)) is None
    assert runtime.device_for(SimpleNamespace(weight_count=runtime.LEAST_WEIGHTS)) is None
