"""Finding the model that a path stands for: a model folder, a checkpoint or a run."""

import re
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.store import formats

RUNS = Path("runs")


def checkpoints(run: Path) -> dict[int, Path]:
    """A run's checkpoints by step, the oldest first."""
    names = (re.fullmatch(r"step-([0-9]+)", path.name) for path in (run / "checkpoints").glob("step-*"))
    return dict(sorted((int(name[1]), run / "checkpoints" / name[0]) for name in names if name))


def _model_of_run(run: Path) -> Path | None:
    if (run / "model" / formats.MODEL.document).is_file():
        return run / "model"
    return next(reversed(checkpoints(run).values()), None)


def find_model(path: Path) -> Path:
    if formats.EXPORT.holds(path):
        raise InputError(f"{path} is an export for CTranslate2. Name the model that it was exported from.")
    if (path / formats.MODEL.document).is_file():
        return path
    if model := _model_of_run(path):
        return model
    if not path.exists():
        raise InputError(f"There is no model at {path}: it does not exist.")
    if formats.RUN.holds(path):
        raise InputError(f"The run {path} has not saved a checkpoint yet.")
    raise InputError(f"{path} is not a model folder, a checkpoint or a run.")
