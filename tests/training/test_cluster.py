"""What Slurm, NCCL, cuDNN and other platforms ask of us, by their documented signals and variables."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, nmtkit

from nmtkit import Translator
from nmtkit.engine import compiler
from nmtkit.engine.isa import usable_instruction_sets
from nmtkit.errors import InputError
from nmtkit.models.transformer import Transformer
from nmtkit.nn import device
from nmtkit.training.distributed import interfaces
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
        flags for name in ("training", "decoder") for flags in compiler.attempts_for(name, instruction_set)
    ]
    assert any("-fopenmp" in flags for flags in attempts) == links_openmp
