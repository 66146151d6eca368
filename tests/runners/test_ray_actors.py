from unittest import mock

import pytest

import qwell
from qwell.parallel import cluster
from qwell.runners.ray_actors import _ActorHandle


def handle_with(answers, monkeypatch):
    """An actor's handle, on a stand-in for Ray that gives or raises each answer in turn."""
    monkeypatch.setattr(cluster, "Actor", mock.Mock())
    monkeypatch.setattr(cluster, "collect", mock.Mock(side_effect=answers))
    handle = _ActorHandle(b"", slice(0, 2))
    handle.start([1, 2])
    handle.ask("play", "parameters")
    return handle


def test_a_new_actor_takes_over_the_requests_of_a_dead_one(monkeypatch):
    handle = handle_with([None, cluster.ActorDied(), None, "rollout"], monkeypatch)
    assert handle.collect() == ("rollout", True)
    requests = [call.args for call in cluster.Actor.return_value.ask.call_args_list]
    assert [request[0] for request in requests] == ["start", "play", "start", "play"]
    assert requests[2][1] != [1, 2]


def test_an_actor_that_keeps_dying_ends_the_run(monkeypatch):
    with pytest.raises(qwell.RunError, match="keeps dying"):
        handle_with(cluster.ActorDied(), monkeypatch).collect()
