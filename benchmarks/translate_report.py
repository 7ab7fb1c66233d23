"""The rows of translate_speed.py, and their saved results as a table and a plot."""

import json
import statistics
from collections import defaultdict
from pathlib import Path

from common import WORK, spread
from translate_tools import Mode

RESULTS = WORK / "translate-results"

COMPARISONS = {
    "default": (Mode(None), Mode()),
    "vmap": (Mode(shortcuts=True), Mode(shortcuts=True)),
    "sentence": (Mode(None, singly=True), Mode(singly=True)),
    "fp32": (Mode("fp32"), Mode("fp32")),
    "greedy": (Mode(None, beam=1), Mode(beam=1)),
}
"""By row: how nmtkit translates, and how CTranslate2 does."""
FIRST_LINE = "first-line"
BESIDE_A_BUSY_PROCESS = {"busy": Mode(None), "busy-sentence": Mode(None, singly=True)}
ROWS = [*COMPARISONS, FIRST_LINE, *BESIDE_A_BUSY_PROCESS]

_TOOLS = ("nmtkit", "CTranslate2")
_SHORTCUTS = {"nmtkit": "--fast", "CTranslate2": "int8, vmap"}


def save(row: str, result: dict) -> None:
    """A result has `lines` and `rounds`. A round is a pair of runs: nmtkit's, and then the other one."""
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{row}.json").write_text(json.dumps(result))


def _saved(rows: list[str] | dict) -> dict[str, dict]:
    paths = {row: RESULTS / f"{row}.json" for row in rows}
    return {row: json.loads(path.read_text()) for row, path in paths.items() if path.exists()}


def _medians(result: dict, key: str) -> list[float]:
    return [statistics.median(run[key] for run in side) for side in zip(*result["rounds"], strict=True)]


def _ratio(result: dict, key: str) -> str:
    return spread([first[key] / second[key] for first, second in result["rounds"]])


def _label(tool: str, mode: Mode) -> str:
    label = _SHORTCUTS[tool] if mode.shortcuts else mode.precision or "no flags"
    return f"{label}, greedy" if mode.beam == 1 else label


def _input(mode: Mode, result: dict) -> str:
    return f"{result['lines']:,} lines {'one at a time' if mode.singly else 'at once'}"


def print_tables() -> None:
    print("Each pair of figures is nmtkit's, and then CTranslate2's.\n")
    print("| nmtkit | CTranslate2 | input | sentences per second | ratio | BLEU | peak MiB |")
    print("| --- " * 7 + "|")
    for row, result in _saved(COMPARISONS).items():
        cells = [
            *map(_label, _TOOLS, COMPARISONS[row]),
            _input(COMPARISONS[row][0], result),
            "{:.1f}, {:.1f}".format(*_medians(result, "rate")),
            _ratio(result, "rate"),
            "{:.2f}, {:.2f}".format(*_medians(result, "bleu")),
            "{:,.0f}, {:,.0f}".format(*_medians(result, "mib")),
        ]
        print(f"| {' | '.join(cells)} |")
    print()
    for result in _saved([FIRST_LINE]).values():
        seconds = "{:.2f} s, {:.2f} s".format(*_medians(result, "seconds"))
        memory = "{:.0f} MiB, {:.0f} MiB".format(*_medians(result, "mib"))
        print(f"The first line: {seconds}, a ratio of {_ratio(result, 'seconds')}. Peak: {memory}.")
    for row, result in _saved(BESIDE_A_BUSY_PROCESS).items():
        work = _input(BESIDE_A_BUSY_PROCESS[row], result)
        print(f"Beside one busy process, {work} take nmtkit {_ratio(result, 'rate')} times as long.")


def plot(path: Path) -> None:
    """Plot BLEU against speed. Only the whole-file rows with the most lines are drawn, so BLEU compares."""
    from matplotlib.figure import Figure

    results = _saved([row for row, (mode, _) in COMPARISONS.items() if not mode.singly])
    if not results:
        return
    lines = max(result["lines"] for result in results.values())
    figure = Figure(figsize=(7.2, 4.2), layout="constrained")
    axes = figure.subplots()
    for side, (tool, marker) in enumerate(zip(_TOOLS, "os", strict=True)):
        runs = defaultdict(list)
        for row, result in results.items():
            if result["lines"] == lines:
                runs[_label(tool, COMPARISONS[row][side])] += [pair[side] for pair in result["rounds"]]
        rates = [statistics.median(run["rate"] for run in same) for same in runs.values()]
        scores = [same[0]["bleu"] for same in runs.values()]
        axes.scatter(rates, scores, marker=marker, color=f"C{side}", label=tool)
        for label, point in zip(runs, zip(rates, scores, strict=True), strict=True):
            if label.startswith(_SHORTCUTS[tool]):
                offset, align = (7, -3), "left"
            else:
                offset, align = (0, -13 if side else 7), "center"
            axes.annotate(label, point, offset, textcoords="offset points", ha=align, color=f"C{side}")
    axes.set(xlabel="sentences per second", ylabel="BLEU", title=f"t5-small, {lines:,} lines of newstest2014")
    axes.margins(0.25, 0.15)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=150)
