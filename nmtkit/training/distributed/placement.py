"""This process's rank among the workers, from the variables that our launcher, torchrun or srun sets."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.system.log import logger

RENDEZVOUS_VARIABLE = "NMTKIT_RENDEZVOUS"
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm numbers the shell of salloc, and the batch script, from here on


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    rendezvous: str = ""


def first_host(node_list: str) -> str:
    """The first name in a Slurm node list: `gpu[08-11,20],cpu3` gives `gpu08`."""
    return re.sub(r"\[(\d+)[^]]*]", r"\1", node_list).partition(",")[0]


def _is_in_slurm_shell(environment: Mapping[str, str]) -> bool:
    """Whether a shell from `srun --pty` or `salloc` started this process. No other task then runs it."""
    if int(environment.get("SLURM_STEP_ID") or 0) >= _FIRST_SPECIAL_STEP:
        return True
    if "SLURM_PTY_PORT" not in environment or environment["SLURM_PROCID"] != "0":
        return False
    task = environment.get("SLURM_TASK_PID")
    if task == str(os.getpid()):
        return False
    # An srun inside that shell passes the variables on, but its tasks read from pipes.
    return not Path(f"/proc/{task}/fd/0").resolve().name.startswith("pipe:")


def find_placement(environment: Mapping[str, str]) -> Placement | None:
    """The rank and world size in the environment, or None if this process was not started as a worker."""
    get = environment.get
    try:
        if "RANK" in environment and "WORLD_SIZE" in environment:
            size = int(environment["WORLD_SIZE"])
            if size > 1 and not (get(RENDEZVOUS_VARIABLE) or (get("MASTER_ADDR") and get("MASTER_PORT"))):
                raise InputError("RANK and WORLD_SIZE are set, but MASTER_ADDR or MASTER_PORT is not.")
            return Placement(
                int(environment["RANK"]), size, int(get("LOCAL_RANK", 0)), get(RENDEZVOUS_VARIABLE, "env://")
            )

        # A batch script has SLURM_PROCID and SLURM_NTASKS too, but only srun's tasks belong to a step.
        size = int(get("SLURM_STEP_NUM_TASKS") or get("SLURM_NTASKS") or 1)
        if size > 1 and "SLURM_PROCID" in environment and (get("SLURM_STEP_ID") or get("MASTER_ADDR")):
            if _is_in_slurm_shell(environment):
                logger.info(
                    f"This shell is one of {size} Slurm tasks, and trains alone. To use them all, use srun."
                )
                return None
            host = get("MASTER_ADDR") or first_host(
                get("SLURM_STEP_NODELIST") or environment["SLURM_JOB_NODELIST"]
            )
            # Every task has to reach the same port without talking, and two jobs on a node different ones.
            port = (
                get("MASTER_PORT")
                or 15_000 + (int(environment["SLURM_JOB_ID"]) + 1009 * int(get("SLURM_STEP_ID", 0))) % 15_000
            )
            return Placement(
                int(environment["SLURM_PROCID"]), size, int(get("SLURM_LOCALID", 0)), f"tcp://{host}:{port}"
            )
    except (KeyError, ValueError) as error:
        raise InputError(f"A worker's environment variable is missing or not a number: {error}") from None
    return None
