"""Making CTranslate2 as fast as it can be: its best settings, and a vocabulary map (vmap)."""

import json
import platform
import shutil
import sys
from collections import defaultdict

import numpy as np
from common import WORK, machine, sample
from sentencepiece import SentencePieceProcessor
from translate_tools import CTranslate2, Mode, their_model

from nmtkit.system.files import staged_folder
from nmtkit.system.hardware import core_count

_TRIALS = WORK / "ctranslate2-trials.json"
_BATCH_SENTENCES = (16, 32, 64)
_LINES_ONE_AT_A_TIME = 6
_ADDED_TOKENS = 6  # T5's prefix and the end token
# By itself, CTranslate2 takes MKL with packed weights on Intel's processors, and oneDNN on the others.
_X86_LIBRARIES = (
    {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"},
    {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "0"},
    {"CT2_USE_MKL": "0"},
)
LIBRARIES = _X86_LIBRARIES if platform.machine() == "x86_64" else ({},)
"""The environment variables that choose each way to multiply matrices."""

_ALWAYS_ALLOWED = 2000
_CANDIDATES_FOR_A_PIECE = 50


def _pieces() -> SentencePieceProcessor:
    return SentencePieceProcessor(str(their_model("int8") / "spiece.model"))


def _middle_lines(lines: list[str], count: int) -> tuple[list[str], int]:
    """The lines nearest to the median length, and the most tokens in one of them.

    CTranslate2 sorts a file by length, so these fill its batches as a large file does.
    """
    by_length = sorted(zip(map(len, _pieces().encode(lines)), lines, strict=True))
    start = max(0, (len(lines) - count) // 2)
    middle = by_length[start : start + count]
    return [line for _, line in middle], middle[-1][0] + _ADDED_TOKENS


def best_settings(tool: CTranslate2, mode: Mode, tuning_lines: list[str]) -> dict:
    """The fastest settings for a mode, found one at a time. Each trial is remembered, and so is run once."""
    cores = core_count()
    if mode.singly:
        lines = sample(tuning_lines, _LINES_ONE_AT_A_TIME)
    else:
        lines, tokens = _middle_lines(tuning_lines, cores * max(_BATCH_SENTENCES))
    trials = json.loads(_TRIALS.read_text()) if _TRIALS.exists() else {}

    def rate(settings: dict) -> float:
        key = f"{machine()}, {mode}, {settings}"
        if key not in trials:
            trials[key] = tool.translate(mode, lines, settings)["rate"]
            _TRIALS.write_text(json.dumps(trials, indent=1))
            print(f"Tuning: {mode}, {settings}: {trials[key]:.1f} sentences/s", file=sys.stderr)
        return trials[key]

    if mode.singly:
        best = {"workers": 1, "threads": cores, "batch_tokens": 0, "environment": LIBRARIES[0]}
        changes = [{"threads": threads} for threads in sorted({1, cores})]
    else:
        best = {"workers": cores, "threads": 1, "batch_tokens": 32 * tokens, "environment": LIBRARIES[0]}
        changes = [{"batch_tokens": sentences * tokens} for sentences in _BATCH_SENTENCES]
    plain = Mode(mode.precision, singly=mode.singly)
    if mode == plain:
        best = max((best | {"environment": library} for library in LIBRARIES), key=rate)
    else:
        best["environment"] = best_settings(tool, plain, tuning_lines)["environment"]
    return max((best | change for change in changes), key=rate)


def build_vmap(sources: list[str], targets: list[str]) -> None:
    """Copy the int8 model, and give the copy a vmap that is learned from parallel text.

    The commonest target pieces are always allowed. Each source piece allows itself, and the other target
    pieces that share the most sentence pairs with it, by Dice's coefficient. CTranslate2's own recipe takes
    these from a phrase table, which needs a word aligner.
    """
    pieces = _pieces()
    target_sets = [np.unique(np.array(ids, np.int32)) for ids in pieces.encode(targets)]
    target_counts = np.bincount(np.concatenate(target_sets), minlength=len(pieces))
    common = np.argsort(-target_counts)[:_ALWAYS_ALLOWED]
    seen_with = defaultdict(list)
    for ids, target_set in zip(pieces.encode(sources), target_sets, strict=True):
        for source in set(ids):
            seen_with[source].append(target_set)

    rules = {"": common.tolist()}
    for source in range(len(pieces)):
        candidates = [source]
        if sets := seen_with[source]:
            shared = np.bincount(np.concatenate(sets), minlength=len(pieces))
            shared[common] = 0
            seen = np.flatnonzero(shared)
            dice = 2 * shared[seen] / (len(sets) + target_counts[seen])
            candidates += seen[np.argsort(-dice)[:_CANDIDATES_FOR_A_PIECE]].tolist()
        rules[pieces.id_to_piece(source)] = candidates
    with staged_folder(their_model("int8", vmap=True)) as folder:
        shutil.copytree(their_model("int8"), folder, dirs_exist_ok=True)
        lines = (f"{source}\t{' '.join(pieces.id_to_piece(ids))}\n" for source, ids in rules.items())
        (folder / "vmap.txt").write_text("".join(lines), encoding="utf-8")
