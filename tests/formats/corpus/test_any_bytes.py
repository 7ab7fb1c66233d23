"""Each parser that we wrote gives a result or our own error, whatever it reads.

For a longer pass: NMTKIT_FUZZ=20000 pytest tests/formats/corpus/test_any_bytes.py
"""

import contextlib
import gzip
import json
import os
import random
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, nmtkit
from test_parallel_formats import EQUIVALENT_FILES, sgml

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import find_text
from nmtkit.errors import InputError
from nmtkit.formats.corpus.sgml import read_together
from nmtkit.formats.corpus.tables.texts import read_texts
from nmtkit.formats.corpus.trees import read_trees
from nmtkit.formats.corpus.vectors import read_vectors
from nmtkit.formats.lines import read_lines
from nmtkit.recipe.loading import load_recipe
from nmtkit.scoring.brackets import pair_trees, score_brackets
from nmtkit.scoring.evalb_params import parse_params
from nmtkit.system.unicode import normalize
from nmtkit.tasks import TASKS

CASES = int(os.environ.get("NMTKIT_FUZZ", 300))
INSERTIONS = [
    *(bytes([byte]) for byte in b"\0\t\r\n \"',;:()[]{}<>&*!|#%\\/-=.019e\xff\xc3"),
    *(
        text.encode()
        for text in ("\ufeff", "\u2028", "²", "٣", "\u0301", "9" * 5000, "1e999", "nan", "null", "&a ", "*a")
    ),
    *(
        text.encode()
        for text in (
            "\\ud800",
            "&#0;",
            "&#xd800;",
            "<seg>",
            "</seg>",
            "<tu>",
            "<![CDATA[",
            "sep=",
            "en",
            "de",
        )
    ),
    *(b"\xff\xfe", b"\x1f\x8b", b"BZh91AY&SY", b"\xfd7zXZ\x00", b'<?xml version="1.0" encoding="utf-7"?>'),
]
TREES = "( (S (NP-SBJ (-NONE- *)) (VP (VB Go)\n (NP (NN home))) (. .)))\n(TOP (NP (NN a b)))\n"


def pairs_of(columns):
    def read(path):
        for pair in find_text(str(path), ("de", "en"), None, columns).read():
            assert [normalize(side).encode().decode() for side in pair] == list(pair)

    return read


def trees(path):
    for _, line in TASKS["parse"].find_text(str(path), ("", ""), PrepareOptions()).read():
        assert line.count("(") == line.count(")")
    score_brackets(pair_trees(read_trees(path), read_trees(path), ("a", "b")))


PARSERS = {
    "lines": (lambda path: list(read_lines(path)), ["Größe\r\n\nb"]),
    "pairs": (pairs_of(None), list(EQUIVALENT_FILES.values())),
    "numbered-columns": (pairs_of(["3", "1"]), list(EQUIVALENT_FILES.values())),
    "named-columns": (pairs_of(["de", "en"]), list(EQUIVALENT_FILES.values())),
    "column": (lambda path: list(read_texts(path, "en", None)), list(EQUIVALENT_FILES.values())[:11]),
    "sgml": (
        lambda path: [list(one) for sets in read_together([path, path], None) for one in sets],
        [sgml(0, sysids="ab")],
    ),
    "trees": (trees, [TREES]),
    "vectors": (
        lambda path: read_vectors(read_lines(path), "v", ["a", "b"], 2),
        ["2 2\na 1 -2.5\nb 1e-3 0\n"],
    ),
    "params": (
        lambda path: parse_params(read_lines(path), "p"),
        ["# a\nCUTOFF_LEN 40\nEQ_LABEL A B\nLABELED 1\n"],
    ),
    "recipe": (load_recipe, [path.read_text() for path in sorted((ROOT / "recipes").glob("*.yaml"))]),
}


def mutate(content, rng):
    for _ in range(rng.choice((1, 1, 2, 3, 8))):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice((0, 0, 1, 2, 10, 50, 10_000))
        copy = rng.randrange(len(content) + 1)
        insert = rng.choice(
            (b"", rng.choice(INSERTIONS), rng.choice(INSERTIONS), content[copy : copy + 30], rng.randbytes(2))
        )
        content = content[:start] + insert + content[end:]
    return content


@pytest.mark.parametrize(("parse", "samples"), PARSERS.values(), ids=list(PARSERS))
def test_a_parser_gives_a_result_or_our_error(parse, samples):
    rng = random.Random(0)
    results = 0
    for _ in range(CASES):
        sample = rng.choice(samples).encode()
        path = Path("file" + rng.choice(("", "", ".csv", ".tsv", ".txt", ".tmx", ".jsonl", ".sgm")))
        path.write_bytes(mutate(rng.choice((sample,) * 8 + (gzip.compress(sample, mtime=0), b"")), rng))
        with contextlib.suppress(InputError):
            parse(path)
            results += 1
        path.unlink()
    assert 0 < results < CASES


def corrupt(value, rng):
    """Replace or remove one value, anywhere inside a JSON document."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice((None, -1, 0, 3, 10**12, 1.5, "", "x", "../x", [], {}, [1], True))
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = corrupt(value[key], rng)
    if rng.random() < 0.1:
        del value[key]
    return value


@pytest.mark.parametrize(
    ("document", "command"),
    [
        ("model/config.json", "translate --model model"),
        ("model/config.json", "info model"),
        ("data/manifest.json", "info data"),
        ("data/manifest.json", "train recipe.yaml train.max_steps=1 --out new"),
        ("run/checkpoints/step-2/training.json", "train recipe.yaml train.max_steps=2 --out run"),
    ],
)
def test_an_altered_folder_gives_a_result_or_our_error(document, command):
    rng = random.Random(0)
    statuses = set()
    for case in range(CASES // 15):
        with contextlib.chdir(shutil.copytree(ROOT / "tests" / "stored" / "1" / "first", str(case))):
            Path(document).write_text(json.dumps(corrupt(json.loads(Path(document).read_text()), rng)))
            statuses.add(nmtkit(*command.split(), stdin="Der Hund.\n").status)
        shutil.rmtree(str(case))
    assert 2 in statuses and statuses <= {0, 2}
