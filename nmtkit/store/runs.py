"""What a run has recorded, for the commands that read it afterwards."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from nmtkit.errors import InputError
from nmtkit.store import formats
from nmtkit.store.documents import ModelDocument, RunResult
from nmtkit.store.locate import RUNS
from nmtkit.system.files import DamagedError

METRICS_FILE = "metrics.jsonl"
RECIPE_FILE = "recipe.yaml"
DISTILLING_FOLDER = "distill"
REHEARSAL_FOLDER = "rehearsal"
BACK_TRANSLATION_FOLDER = "back-translation"
REVERSE_RUN = Path(BACK_TRANSLATION_FOLDER, "reverse")
RESULT_SCORES = ("perplexity", "bleu", "f1")
"""The scores that a result holds. The others are only among the metrics."""
_LOWEST_USABLE_BLEU = 2


def is_unusable(scores: Mapping[str, float]) -> bool:
    return scores.get("bleu", _LOWEST_USABLE_BLEU) < _LOWEST_USABLE_BLEU


def score_title(name: str) -> str:
    return name.upper() if name in ("bleu", "f1", "ter") else name.replace("chrf", "chrF")


def distinct_runs(paths: Sequence[Path]) -> list[Path]:
    """The paths without repeats, after checking that each is a run."""
    for path in paths:
        if not formats.RUN.holds(path):
            raise InputError(f"{path} is not a run. Name folders that `nmtkit train` wrote, such as runs/*.")
    return list({path.resolve(): path for path in paths}.values())


def read_metrics(run: Path) -> list[dict[str, float]]:
    path = run / METRICS_FILE
    records = []
    # What follows the last line end is still being written.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else [], 1):
        try:
            record = json.loads(line)
            if not {"step", "seconds"} <= record.keys():
                raise ValueError
            records.append({key: float(value) for key, value in record.items()})
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise DamagedError(f"{path}, line {number}: it is not a valid line of metrics.") from None
    return records


@dataclass(frozen=True)
class Result:
    """A finished run's model, with its scores on the validation set."""

    parameters: int
    seconds: float
    scores: dict[str, float]
    data: Path
    data_hash: str
    weights_checksum: str

    def write(self, run: Path) -> None:
        # A relative path still holds when the runs and the data move together.
        data = os.path.relpath(self.data.resolve(), run.resolve())
        result: dict[str, Any] = dataclasses.asdict(self) | {"data": data}
        scores = result.pop("scores")
        formats.RUN.write(run, {"result": cast(RunResult, scores | result)})

    @classmethod
    def read(cls, run: Path) -> Self | None:
        """The run's result, or None if it has not finished."""
        result = formats.RUN.read(run).get("result")
        if result is None:
            return None
        scores = {
            name: cast(float, value) for name in RESULT_SCORES if (value := result.get(name)) is not None
        }
        data = (run / result["data"]).resolve()
        return cls(
            result["parameters"],
            result["seconds"],
            scores,
            data,
            result["data_hash"],
            result["weights_checksum"],
        )


class FinishedRun(NamedTuple):
    model_folder: Path
    model: ModelDocument
    scores: Mapping[str, float]


def finished_runs() -> list[FinishedRun]:
    """The runs under ./runs that have finished and can be read, the newest first.

    A model that was put there without the rest of its run counts as finished.
    """
    found = []
    for run in RUNS.glob("*"):
        with contextlib.suppress(InputError):
            result = Result.read(run) if formats.RUN.holds(run) else None
            if result or not (run / formats.RUN.document).exists():
                model = formats.MODEL.read(run / "model")
                found.append(FinishedRun(run / "model", model, result.scores if result else {}))
    return sorted(found, key=lambda run: run.model_folder.stat().st_mtime_ns, reverse=True)
