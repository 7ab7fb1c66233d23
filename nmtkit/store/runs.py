"""What a run has recorded, for the commands that read it afterwards."""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from nmtkit.errors import InputError
from nmtkit.store import formats
from nmtkit.system.files import DamagedError

METRICS_FILE = "metrics.jsonl"


def score_title(name: str) -> str:
    return name if name == "perplexity" else name.upper()


def distinct_runs(paths: Sequence[Path]) -> list[Path]:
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
            raise DamagedError(f"{path}, line {number}: it is not a line of figures.") from None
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
        result = dataclasses.asdict(self)
        formats.RUN.write(run, {"result": result.pop("scores") | result | {"data": data}})

    @classmethod
    def read(cls, run: Path) -> Self | None:
        """None until the run has finished."""
        result: dict[str, Any] | None = formats.RUN.read(run).get("result")
        if result is None:
            return None
        try:
            keys = "parameters", "seconds", "data", "data_hash", "weights_checksum"
            parameters, seconds, data, *hashes = (result.pop(key) for key in keys)
            scores = {"perplexity": result["perplexity"]} | result
            return cls(parameters, seconds, scores, (run / data).resolve(), *hashes)
        except (KeyError, TypeError, AttributeError):
            raise DamagedError(
                f"{run / formats.RUN.document} is damaged: its result is incomplete."
            ) from None
