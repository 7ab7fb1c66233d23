"""A run's checkpoints: each a model folder, plus what resuming needs."""

import dataclasses
import shutil
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from nmtkit.errors import InputError, NmtkitError, option
from nmtkit.models.weights import to_array
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store import formats
from nmtkit.store.formats import WEIGHTS_FILE
from nmtkit.store.locate import checkpoints
from nmtkit.store.model import LoadedModel
from nmtkit.store.weights import write_weights
from nmtkit.system.files import DamagedError, checksum, fingerprint, remove_folder, staged_folder, verify
from nmtkit.system.log import logger
from nmtkit.training.state import State

_OPTIMIZER_FILE = "optimizer.safetensors"


def checkpoint_folder(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"step-{step}"


def _fingerprint(fields: object, checksums: dict[str, str]) -> str:
    return fingerprint({"state": fields, "checksums": checksums})


def _write_state(folder: Path, state: State, checksums: dict[str, str]) -> None:
    fields = dataclasses.asdict(state)
    formats.CHECKPOINT.write(
        folder, {"state": fields, "checksums": checksums, "fingerprint": _fingerprint(fields, checksums)}
    )


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    write_weights({name: to_array(tensor) for name, tensor in tensors.items()}, path)


def save_checkpoint(run: Path, model: LoadedModel, optimizer: dict[str, Tensor], state: State) -> None:
    """Write the checkpoint of this step. If it exists already, only its state is updated."""
    folder = checkpoint_folder(run, state.step)
    try:
        if folder.exists():
            _write_state(folder, state, formats.CHECKPOINT.read(folder)["checksums"])
            return
        with staged_folder(folder) as staged:
            model.write(staged)
            save_tensors(optimizer, staged / _OPTIMIZER_FILE)
            _write_state(
                staged,
                state,
                {name: checksum(staged / name) for name in (formats.MODEL.document, _OPTIMIZER_FILE)},
            )
    except OSError as error:
        raise NmtkitError(
            f"Cannot write {folder}: {error.strerror}. Earlier checkpoints are intact."
        ) from None


def read_state(folder: Path) -> State:
    """Verify every byte of a checkpoint, and return its state."""
    content = formats.CHECKPOINT.read(folder)
    if content["fingerprint"] != _fingerprint(content["state"], content["checksums"]):
        raise DamagedError(f"{folder / formats.CHECKPOINT.document} is damaged: it has been altered.")
    verify(folder, content["checksums"])
    verify(folder, formats.MODEL.read(folder)["checksums"])
    return State(**content["state"])


def newest_state(run: Path) -> State | None:
    """The state of the newest intact checkpoint. Damaged ones after it are renamed, not deleted."""
    for leftover in (run / "checkpoints").glob(".step-*.partial"):
        shutil.rmtree(leftover)
    damaged: list[Path] = []
    for folder in reversed(checkpoints(run).values()):
        try:
            state = read_state(folder)
        except DamagedError as error:
            logger.warning(str(error))
            damaged.append(folder)
            continue
        for bad in damaged:
            aside = bad.with_name(f"damaged-{bad.name}")
            shutil.rmtree(aside, ignore_errors=True)
            bad.rename(aside)
            logger.warning(f"Falling back to {folder.name}. {bad.name} is set aside as {aside}.")
        return state
    if damaged:
        raise InputError(
            f"Every checkpoint of {run} is damaged. Restore one, or start again with another {option('out')}."
        )
    return None


def restore(folder: Path, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None:
    """Load a checkpoint into existing tensors, one at a time, so that no second copy is held."""
    for name, tensors in ((WEIGHTS_FILE, weights), (_OPTIMIZER_FILE, optimizer)):
        with safe_open(folder / name, "pt") as file:
            for key, tensor in tensors.items():
                tensor.copy_(file.get_tensor(key))


def prune(run: Path, state: State, settings: TrainSettings) -> None:
    """Remove every checkpoint except the newest, the best, and those that will be averaged."""
    saved = checkpoints(run)
    kept = {
        *list(saved)[-settings.keep_checkpoints :],
        *state.to_average(settings),
        state.best_step(settings),
    }
    for step, folder in saved.items():
        if step not in kept:
            remove_folder(folder)
