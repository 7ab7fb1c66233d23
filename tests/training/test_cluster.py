"""What Slurm, NCCL, cuDNN and other platforms ask of us, by their documented signals and variables."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from helpers import ROOT, nmtkit, spawn

from nmtkit import Translator
from nmtkit.engine import build, compiler
from nmtkit.engine.isa import usable_instruction_sets
from nmtkit.errors import InputError
from nmtkit.models.transformer import Transformer
from nmtkit.nn import device
from nmtkit.training.distributed import interfaces, launch
from nmtkit.training.distributed.placement import find_placement
from nmtkit.training.learner import Learner

STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_ID": "0",
    "SLURM_STEP_NUM_TASKS": "4",
    "SLURM_STEP_NODELIST": "localhost",
    "SLURM_PROCID": "0",
}
SHELL = STEP | {"SLURM_PTY_PORT": "40000"}


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize("status", [0, 1, 75])
def test_the_sbatch_example_requeues_a_saved_run_unless_it_was_cancelled(status, is_cancelled):
    signal = "kill -TERM $PPID" if is_cancelled else ":"
    for name, body in (("srun", f'echo "$@"; {signal}; exit {status}'), ("scontrol", 'echo "$@"')):
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    job = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4"}
    result = subprocess.run(
        ["bash", ROOT / "docs/train.sbatch", "r.yaml"], env=job, capture_output=True, text=True
    )
    assert result.returncode == status and "nmtkit train r.yaml" in result.stdout
    assert ("requeue 7" in result.stdout) == (status == 75 and not is_cancelled)


@pytest.mark.parametrize("variables", [SHELL, STEP | {"SLURM_STEP_ID": "4294967290"}], ids=["srun", "salloc"])
def test_in_an_interactive_shell_a_run_waits_for_no_other_task(recipe, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    log = nmtkit("train", recipe, "train.max_steps=1").ok().err
    assert "one of 4 Slurm tasks" in log and "1 worker on" in log


@pytest.mark.skipif(sys.platform != "linux", reason="Slurm's nodes run Linux")
def test_tasks_that_srun_starts_from_that_shell_are_workers():
    assert find_placement(SHELL | {"SLURM_TASK_PID": str(os.getpid())}).size == 4
    assert find_placement(SHELL | {"SLURM_PROCID": "1"}).rank == 1
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as wrapper:
        assert find_placement(SHELL | {"SLURM_TASK_PID": str(wrapper.pid)}).size == 4


@pytest.mark.parametrize(
    ("setting", "chosen"),
    [
        ("ib", "ib1"),
        ("=eth1", "eth1"),
        ("eth", "eth10"),
        ("^docker,eth", "ib1"),
        ("^=docker0", "eth10"),
        ("none", None),
    ],
)
def test_gloo_follows_the_interface_of_nccl(monkeypatch, setting, chosen):
    names = ["lo", "docker0", "eth10", "eth1", "ib0", "ib1"]
    monkeypatch.setattr("socket.if_nameindex", lambda: list(enumerate(names)))
    monkeypatch.setattr(interfaces, "_has_address", lambda name: name != "ib0")
    for own, wanted in (({}, chosen), ({"GLOO_SOCKET_IFNAME": "mine"}, "mine")):
        environment = {"NCCL_SOCKET_IFNAME": setting} | own
        interfaces.follow_nccl_interface(environment)
        assert environment.get("GLOO_SOCKET_IFNAME") == wanted


@pytest.mark.skipif(sys.platform != "linux", reason="NCCL is for Linux")
def test_an_interfaces_address_is_found():
    assert interfaces._has_address("lo") and not interfaces._has_address("no-such")


def test_a_gpu_that_torch_was_not_built_for_is_named_with_the_build_to_install(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"])
    with pytest.raises(InputError, match=r"Tesla V100 .* 7\.0.* 7\.5.*cu126"):
        device.choose_device("cuda")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_50", "sm_70", "sm_90"])
    assert device.choose_device("cuda").type == "cuda"


def cudnn_settings():
    return torch.backends.cuda.cudnn_sdp_enabled(), torch.backends.cudnn.rnn.fp32_precision


def settings_during(monkeypatch, owner, name):
    """Starts from torch's defaults, and returns a set that gains the settings at each call of a method."""
    device._set_cudnn(True, "tf32")
    seen = set()
    method = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: seen.add(cudnn_settings()) or method(*arguments))
    return seen


def test_the_library_turns_off_cudnn_attention_and_tf32_only_while_it_decodes(undisturbed, monkeypatch):
    monkeypatch.setenv("NMTKIT_NATIVE", "0")
    seen = settings_during(monkeypatch, Transformer, "encode")
    Translator.load(undisturbed).translate(["Der Hund sieht uns."])
    assert seen == {(False, "ieee")}
    assert cudnn_settings() == (True, "tf32")


def test_training_turns_them_off_too(recipe, monkeypatch):
    seen = settings_during(monkeypatch, Learner, "forward")
    nmtkit("train", recipe, "train.max_steps=1").ok()
    assert seen == {(False, "ieee")}


@pytest.mark.parametrize(("platform", "links_openmp"), [("darwin", False), ("linux", True)])
def test_on_macos_no_second_openmp_runtime_is_linked(monkeypatch, platform, links_openmp):
    instruction_set = usable_instruction_sets()[0]
    monkeypatch.setattr(sys, "platform", platform)
    attempts = [
        flags for name in compiler.library_names() for flags in compiler.attempts_for(name, instruction_set)
    ]
    assert any("-fopenmp" in flags for flags in attempts) == links_openmp
    assert bool(build.load_library("training")) == links_openmp


def test_on_macos_the_workers_meet_on_its_loopback(monkeypatch):
    environments = []

    def start(command, env, close_fds):
        environments.append(env)
        return mock.Mock(returncode=0, **{"poll.return_value": 0})

    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(launch.subprocess, "Popen", start)
    assert launch.launch([], 2, mock.Mock(received=False)) == 0
    assert [environment["GLOO_SOCKET_IFNAME"] for environment in environments] == ["lo0", "lo0"]


@pytest.mark.parametrize(
    "use", ["import nmtkit.__main__ as command; command.main()", "from nmtkit import Translator"]
)
def test_windows_is_pointed_to_wsl(use):
    script = f"import sys, nmtkit; sys.platform = 'win32'; sys.modules['fcntl'] = None; {use}"
    result = spawn("-c", script, command=[sys.executable])
    assert result.status == 1 and "WSL" in result.err.splitlines()[-1]


class TestArrayJob:
    """docs/translate.sbatch, with Slurm's variables."""

    def task(self, number, model):
        variables = {"ID": number, "MIN": 1, "COUNT": 3}
        environment = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in variables.items()}
        environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        script = ["bash", str(ROOT / "docs" / "translate.sbatch")]
        return spawn("my input.de", "out.en", "--model", model, command=script, env=environment)

    @pytest.mark.parametrize("count", [2, 12])
    def test_the_last_task_joins_the_parts(self, trained, pairs, count):
        text = "\n".join(german for german, _ in pairs[1][:count])
        Path("my input.de").write_text(text)
        for number in (3, 1, 1):
            self.task(number, trained).ok()
            assert not Path("out.en").exists()
        self.task(2, trained).ok()
        assert (
            Path("out.en").read_text().splitlines()
            == nmtkit("translate", "--model", trained, stdin=text).out.splitlines()
        )
        assert sorted(path.name for path in Path().glob("*.*")) == ["my input.de", "out.en"]

    def test_an_existing_output_is_left_alone(self, trained):
        Path("out.en").write_text("corrected")
        self.task(1, trained).refused("out.en")
        assert Path("out.en").read_text() == "corrected"
