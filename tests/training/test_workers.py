"""Training in real processes, with real signals."""

import contextlib
import os
import random
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    assert_same_weights,
    finish,
    metrics,
    nmtkit,
    saved_steps,
    spawn,
    started,
    wait_until,
    write_pairs,
)

from nmtkit.errors import InputError
from nmtkit.training.distributed.launch import limit_spinning
from nmtkit.training.distributed.placement import Placement, find_placement

ENDLESS = "train.max_steps=100000"
NO_DROPOUT = "model.dropout=0"
# Adam turns rounding in a gradient that is truly zero, such as that of the keys' bias, into whole steps.
SMOOTH = NO_DROPOUT, "train.adam_epsilon=1e-6", "train.max_steps=20"


@pytest.fixture(scope="module")
def alone(recipe):
    nmtkit("train", recipe, *SMOOTH, "--out", recipe.parent / "alone").ok()
    return recipe.parent / "alone"


def assert_same_training(run, other):
    assert metrics(run, "loss") == pytest.approx(metrics(other, "loss"), abs=1e-5)
    for key in ("tokens", "grad_norm", "valid_perplexity", "valid_bleu"):
        assert metrics(run, key) == pytest.approx(metrics(other, key), rel=1e-4)
    assert_same_weights(run, other, tolerance=1e-4)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_eight_workers_train_as_one(recipe, alone):
    assert "Warning" not in spawn("train", recipe, *SMOOTH, "--workers", 8, "--out", "run").ok().err
    assert_same_training("run", alone)


def test_saved_on_two_workers_and_resumed_on_three(recipe, alone):
    spawn(
        "train",
        recipe,
        *SMOOTH,
        "train.micro_batch_tokens=60",
        "--workers",
        2,
        "--out",
        "run",
        fault={"during": "step", "call": 3, "action": "SIGTERM", "rank": 1},
        fresh=True,
    ).refused(status=75)
    assert "3 workers" in spawn("train", recipe, *SMOOTH, "--workers", 3, "--out", "run").ok().err
    assert_same_training("run", alone)


@pytest.mark.parametrize(("where", "micro_batch"), [("forward", "null"), ("backward", 60)])
def test_a_worker_recovers_from_running_out_of_memory_before_any_gradient_is_sent(
    recipe, alone, where, micro_batch
):
    fault = {"during": "step", "call": 2, "rank": 0, "action": "out-of-memory", "where": where}
    command = (
        "train",
        recipe,
        *SMOOTH,
        f"train.micro_batch_tokens={micro_batch}",
        "--workers",
        2,
        "--out",
        "run",
    )
    assert "Step 2 ran out of memory" in spawn(*command, fault=fault).ok().err
    assert_same_training("run", alone)


def test_running_out_of_memory_during_the_all_reduce_stops_all_and_resumes(recipe, alone):
    fault = {"during": "step", "call": 7, "rank": 1, "action": "out-of-memory", "where": "backward"}
    command = "train", recipe, *SMOOTH, "--workers", 2, "--out", "run"
    spawn(*command, fault=fault).refused("Worker 1 failed", "train.micro_batch_tokens", status=1)
    assert "Resuming from step 5" in spawn(*command, "train.micro_batch_tokens=60").ok().err
    assert_same_training("run", alone)


@pytest.mark.parametrize("keys", [["train.lora_rank=2"], ["train.freeze=[encoder]", "train.consistency=1"]])
def test_two_workers_fine_tune_as_one(trained, data, keys):
    source = "data.train=null", "data.valid=null", f"data.path={data}", f"train.init_from={trained}"
    steps = "train.batch_tokens=200", "train.log_every=1", "train.valid_beam=1"
    command = "train", "fine-tune", *source, *keys, *SMOOTH, *steps
    nmtkit(*command, "--out", "one").ok()
    spawn(*command, "--workers", 2, "--out", "two").ok()
    assert_same_training("two", "one")


def test_more_workers_than_sentences(recipe, texts, pairs):
    write_pairs("valid", pairs[1][:2])
    own = (
        "data.path=null",
        f"data.train={texts}/train",
        "data.valid=valid",
        "data.source=de",
        "data.target=en",
    )
    command = "train", recipe, *SMOOTH, *own, "train.batch_tokens=25"
    nmtkit(*command, "--out", "one").ok()
    spawn(*command, "--workers", 3, "--out", "three").ok()
    assert_same_training("three", "one")


def test_two_torchrun_nodes_train_as_one(recipe, alone):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    arguments = "-m", "nmtkit", "train", recipe, *SMOOTH, "--out", "run"
    with contextlib.ExitStack() as stack:
        nodes = [
            stack.enter_context(started(f"--node-rank={rank}", *arguments, command=torchrun))
            for rank in (0, 1)
        ]
        assert "2 workers" in "".join(finish(node).ok().err for node in nodes)
    assert_same_training("run", alone)


def test_two_tasks_with_slurms_variables_train_as_one(recipe, alone):
    step = {
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_NODELIST": "127.0.0.[1-2]",
        "MASTER_PORT": str(free_port()),
    }
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(
                started("train", recipe, *SMOOTH, "--out", "run", env=step | {"SLURM_PROCID": rank})
            )
            for rank in "01"
        ]
        assert "2 workers" in "".join(finish(task).ok().err for task in tasks)
    assert_same_training("run", alone)


@pytest.mark.parametrize(
    ("variables", "spins"),
    [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)],
    ids=["default", "count", "policy"],
)
def test_openmp_spins_briefly_unless_the_user_has_chosen(variables, spins, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(variables))
    limit_spinning()
    assert int(os.environ.get("GOMP_SPINCOUNT", 0)) == spins


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP")
def test_train_limits_spinning_before_torch_loads_openmp():
    command = [sys.executable, "-m", "nmtkit", "train", "no-such-recipe"]
    environment = os.environ | {"OMP_DISPLAY_ENV": "verbose"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "GOMP_SPINCOUNT = '1000'" in result.stderr


def test_placement_under_slurm():
    job = {"SLURM_JOB_ID": "15007", "SLURM_NTASKS": "16", "SLURM_PROCID": "9", "SLURM_LOCALID": "1"}
    assert find_placement(job) is None  # the batch script itself
    step = job | {"SLURM_STEP_ID": "0", "SLURM_STEP_NODELIST": "r[2-3]gpu[08-11,20],cpu3"}
    assert find_placement(step) == Placement(9, 16, 1, "tcp://r2gpu08:15007")
    assert find_placement(step | {"SLURM_JOB_ID": "15008"}).rendezvous.endswith(":15008")
    with pytest.raises(InputError, match="MASTER_ADDR"):
        find_placement({"RANK": "0", "WORLD_SIZE": "2"})


@pytest.mark.parametrize(
    ("during", "call", "action", "step"),
    [("step", 7, "SIGTERM", 7), ("validation", 2, "SIGUSR1", 10), ("save", 2, "SIGINT", 10)],
)
def test_a_signal_saves_and_the_same_command_resumes(recipe, undisturbed, during, call, action, step):
    command = "train", recipe, "--out", "run"
    spawn(*command, fault={"during": during, "call": call, "action": action}).refused(
        f"at step {step},", status=75
    )
    assert saved_steps("run")[-1] == step
    nmtkit(*command).ok()
    assert_same_weights("run", undisturbed)
    assert_same_weights("run/model", undisturbed / "model")
    for key in ("loss", "valid_perplexity"):
        assert metrics("run", key) == metrics(undisturbed, key)


def test_a_signal_while_python_exits_leaves_the_status_alone():
    script = (
        "import os, signal; from nmtkit.training.distributed.signals import StopRequest\n"
        "class Late:\n"
        "    def __del__(self, kill=os.kill, pid=os.getpid(), number=signal.SIGUSR1): kill(pid, number)\n"
        "stop, late = StopRequest(), Late(); raise SystemExit(75)"
    )
    assert spawn(script, command=[sys.executable, "-c"]).status == 75


def test_all_workers_stop_at_one_step_whoever_is_signalled(recipe):
    command = "train", recipe, "--workers", 3
    faults = [
        {"during": "step", "call": 3, "action": "SIGUSR1", "rank": 0, "to": "parent"},
        {"during": "validation", "call": 1, "action": "SIGTERM", "rank": 2},
        {"during": "save", "call": 1, "action": "SIGTERM", "rank": 0, "to": "parent"},
    ]
    for fault in faults:
        log = spawn(*command, "--out", "run", fault=fault).refused(status=75).err
        assert re.findall(r"Stopped by a signal at step (\d+)", log) == [str(saved_steps("run")[-1])]
    spawn(*command, "--out", "run").ok()
    spawn(*command, "--out", "whole").ok()
    assert_same_weights("run", "whole")
    assert metrics("run", "valid_perplexity") == metrics("whole", "valid_perplexity")


@pytest.mark.parametrize(
    ("action", "message"), [("raise", "Worker 1 failed"), ("SIGKILL", "Worker 1 was killed by SIGKILL")]
)
def test_a_failed_worker_is_named_and_ends_the_others(recipe, action, message):
    fault = {"during": "step", "call": 3, "action": action, "rank": 1}
    with started("train", recipe, ENDLESS, "--workers", 2, fault=fault) as process:
        wait_until(Path("runs/tiny/metrics.jsonl").exists)
        result = finish(process, timeout=60)
    assert result.status == 1 and message in result.err and "Worker 0 failed" not in result.err


def test_workers_do_not_outlive_a_killed_launcher(recipe):
    fault = {"during": "step", "call": 3, "action": "SIGKILL", "rank": 0, "to": "parent"}
    assert spawn("train", recipe, ENDLESS, "--workers", 2, fault=fault).status == -signal.SIGKILL


def test_a_kill_during_a_save_loses_only_that_save(recipe, undisturbed):
    command = "train", recipe, "--out", "run"
    assert spawn(*command, fault={"during": "save", "call": 3, "action": "SIGKILL"}).status == -signal.SIGKILL
    assert saved_steps("run") == [5, 10]
    assert "Resuming from step 10" in nmtkit(*command).ok().err
    assert_same_weights("run", undisturbed)
    assert Path("run/metrics.jsonl").read_text().count('"loss"') == 10
    assert not list(Path("run").rglob(".*"))


def test_a_full_disk_leaves_earlier_checkpoints_intact(recipe, undisturbed):
    command = "train", recipe, "--out", "run"
    nmtkit(*command, "train.max_steps=10").ok()
    room = Path("run/model/model.safetensors").stat().st_size + 1000  # too little for the optimiser's state
    result = spawn(
        *command, "--workers", 2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert result.refused("step-15", status=1).err.count("Cannot write") == 1
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == ["step-10", "step-5"]
    nmtkit(*command).ok()
    assert_same_weights("run", undisturbed)


def test_a_nan_on_one_worker_is_skipped_by_all(recipe):
    fault = {"during": "step", "call": 3, "action": "nan", "rank": 1}
    result = spawn(
        "train",
        recipe,
        "train.max_steps=4",
        "train.save_every=1",
        "--workers",
        2,
        "--out",
        "run",
        fault=fault,
    )
    assert re.findall(r"Skipped step (\d+)", result.ok().err) == ["3"]
    assert_same_weights("run/checkpoints/step-2", "run/checkpoints/step-3")
    assert metrics("run", "valid_perplexity")[4] < metrics("run", "valid_perplexity")[3]


def test_nan_at_every_step_stops_the_run_with_good_weights_saved(recipe):
    fault = {"during": "step", "call": 6, "action": "nan-from-now", "rank": 1}
    spawn("train", recipe, ENDLESS, "--workers", 2, "--out", "run", fault=fault).refused(
        "NaN", "train.lr", status=1
    )
    assert_same_weights("run", "run/checkpoints/step-5")


def test_two_jobs_share_a_node_but_not_a_run(recipe):
    command = "train", recipe, "--workers", 2, "--out"
    with started(*command, "first", ENDLESS, "train.log_every=1000", "train.save_every=1000") as first:
        wait_until(Path("first/metrics.jsonl").exists)
        os.killpg(first.pid, signal.SIGSTOP)  # it keeps its ports and its lock, and frees the cores
        assert spawn(*command, "first").refused("Another job is training in first").err.count("error:") == 1
        spawn(*command, "second", "train.max_steps=2").ok()
        os.killpg(first.pid, signal.SIGCONT)
        os.killpg(first.pid, signal.SIGTERM)
        finish(first).refused(status=75)


def test_a_run_killed_thirty_times_ends_as_one_left_alone(recipe):
    command = "train", recipe, "train.max_steps=70", "train.save_every=2", "train.valid_every=10"
    command += "train.average_last=3", "--out"
    nmtkit(*command, "alone").ok()
    rng = random.Random(1)
    for kill in range(30):
        with started(*command, "run") as process:
            if kill % 3:  # the others die while they start
                before = saved_steps("run")
                wait_until(lambda: saved_steps("run") != before or process.poll() is not None, 120, 0.002)  # noqa: B023
            time.sleep(rng.uniform(0, 0.02 if kill % 3 else 0.2))
            process.kill()
            assert process.wait() in (0, -signal.SIGKILL), finish(process).err
    nmtkit(*command, "run").ok()
    assert_same_weights("run", "alone")
    assert_same_weights("run/model", "alone/model")
    assert metrics("run") == metrics("alone")
