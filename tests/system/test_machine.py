import os
from pathlib import Path

import pytest

import qwell
from qwell.system import machine

VERSION_1 = {
    "self": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "cpu/cpu.cfs_quota_us": "250000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "900000000",
    "memory/memory.usage_in_bytes": "700000000",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100000000\n",
}
VERSION_2 = {
    "self": "0::/pod/job\n",
    "pod/job/cpu.max": "max 100000",
    "pod/job/memory.max": "max",
    "pod/cpu.max": "250000 100000",
    "pod/memory.max": "900000000",
    "pod/memory.current": "700000000",
    "pod/memory.stat": "anon 5\ninactive_file 100000000\n",
}
UNLIMITED = VERSION_1 | {"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": str(2**63)}


@pytest.mark.parametrize(("files", "cores"), [(VERSION_1, 3), (VERSION_2, 3), (UNLIMITED, 64)])
def test_a_containers_quotas_are_kept(files, cores, tmp_path, monkeypatch):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "MOUNT", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.delenv("QWELL_CORES", raising=False)
    assert machine.usable_cores() == cores
    if files is UNLIMITED:
        assert machine.available_bytes() > 300_000_000
        return
    with pytest.raises(qwell.InputError, match=r"0\.3 GB is free"):
        qwell.train("CartPole-v1", algo="dqn", replay_size=20_000_000, steps=20_000_000)
