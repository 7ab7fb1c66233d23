"""How many cores a process may use."""

import pytest

from nmtkit.system import hardware


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/a", {"a/cpu.max": "50000 100000"}, 1),
        ("0::/outside/the/container", {"cpu.max": "200000 100000"}, 2),
        (
            "5:memory:/m\n4:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "400", "cpu/a/cpu.cfs_period_us": "100"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
        ("0::/", {}, None),
    ],
)
def test_the_tightest_quota_of_a_control_group_and_its_parents_holds(groups, files, cores, tmp_path):
    (tmp_path / "groups").write_text(groups + "\n")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert hardware.cpu_quota(tmp_path / "groups", tmp_path) == cores


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(hardware, "cpu_quota", lambda: 1)
    assert hardware.core_count() == 1
