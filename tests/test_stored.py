"""What an earlier nmtkit stored opens, whole. stored/ has a folder for each version, which never changes.

To record a new version: python tests/test_stored.py VERSION
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import metrics, nmtkit, write_pairs

from nmtkit import Translator, formats
from nmtkit.data import grammar
from nmtkit.data.prepared import PreparedData

STORED = Path(__file__).resolve().with_name("stored")
RECIPE = """data: {path: data}
model: {encoder_layers: 1, decoder_layers: 1, d_model: 4, d_ff: 4, heads: 1, dropout: 0}
train: {batch_tokens: 200, max_steps: 4, warmup_steps: 2, lr: 0.01, optimizer: muon, log_every: 1}
search: {max_extra_tokens: 0}
"""


def observe():
    """It changes the folder that it is run in."""
    data, translator = PreparedData(Path("data")), Translator.load("model")
    data.verify()
    shards, (sources, targets) = data.shards(), zip(*data.held_out("valid"), strict=True)
    pairs = shards.lengths.argsort(0, kind="stable")[:3, 0]
    assert "Resuming from step 2" in nmtkit("train", "recipe.yaml", "--out", "run").ok().err
    return {
        "texts": {
            "pairs": [
                list(map(data.vocabulary["de"].decode, shards.sentences(pairs, side))) for side in (0, 1)
            ],
            "translations": translator.translate(sources),
        },
        "figures": [*translator.score(sources, targets), *metrics("run").values()],
    }


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_data_a_model_and_a_run_give_the_recorded_results(folder):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    recorded, found = json.loads(Path("results.json").read_text()), observe()
    assert found["texts"] == recorded["texts"]
    assert found["figures"] == pytest.approx(recorded["figures"], rel=1e-3)


def test_the_current_versions_are_recorded():
    for kind, place in (
        (formats.DATA, "data"),
        (formats.MODEL, "model"),
        (formats.RUN, "run"),
        (formats.CHECKPOINT, "run/*/*"),
    ):
        assert kind.version in [
            json.loads(path.read_text())["format_version"]
            for path in STORED.glob(f"*/{place}/{kind.document}")
        ]


def record(folder):
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        for split, rows in zip(("train", "valid"), grammar.generate(train=40, held_out=3), strict=False):
            write_pairs(split, rows)
        files = "--train", "train", "--valid", "valid"
        nmtkit("prepare", "--langs", "de-en", *files, "--vocab-size", 330, "--out", "data").ok()
        Path("recipe.yaml").write_text(RECIPE)
        nmtkit("train", "recipe.yaml", "train.max_steps=2", "--out", "run").ok()
        shutil.copytree("run/model", "model")
        shutil.rmtree("run/tensorboard")  # its file is named after the machine
        for path in [*Path().glob("train.*"), *Path().glob("valid.*")]:
            path.unlink()
        shutil.copytree("run", "untouched")
        Path("results.json").write_text(json.dumps(observe(), indent=1) + "\n")
        shutil.rmtree("run")
        Path("untouched").rename("run")


if __name__ == "__main__":
    record(STORED / sys.argv[1])
