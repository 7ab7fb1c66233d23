"""What an earlier nmtkit stored still opens, and gives the results that were recorded with it.

stored/ has a folder for each format version, which never changes, and in it a folder for each case.
record_stored.py writes them. Both files keep to the command line and the public API, so that they hold
however the package is laid out.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, metrics, nmtkit

from nmtkit import Tokenizer, Translator

STORED = ROOT / "tests" / "stored"
FIRST = STORED / "1" / "first"  # older than the recorder, so its results have a shape of their own
TOLERANCE = 1e-3


def cases_with(key):
    """Parametrize a test with each case that has recorded results under `key`."""
    paths = sorted(STORED.glob("*/*/results.json"))
    folders = [path.parent for path in paths if key in read_json(path)]
    names = [f"{folder.parent.name}-{folder.name}" for folder in folders]
    return pytest.mark.parametrize("recorded", folders, ids=names, indirect=True)


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def read_lines(path):
    return Path(path).read_text("utf-8").splitlines()


def install_outside_architecture(folder, monkeypatch):
    """Offer injected/bag_of_words.py as `bag`, the way that another package would."""
    metadata = folder / "outside-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[nmtkit.architectures]\nbag = bag_of_words:BAG\n")
    shutil.copy(ROOT / "tests" / "injected" / "bag_of_words.py", folder)
    monkeypatch.syspath_prepend(folder)


def assert_includes(found, recorded, path="results"):
    """`found` may have new keys, and its floats may be rounded differently."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert key in found, f"{path} has lost {key}"
            assert_includes(found[key], value, f"{path}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), path
        for index, value in enumerate(recorded):
            assert_includes(found[index], value, f"{path}[{index}]")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=TOLERANCE, abs=TOLERANCE), path
    else:
        assert found == recorded, path


# Each observe_ function reads the case in the working directory. The recorder stores what it returns.


def run_model(command, *options):
    stdin = Path("inputs.txt").read_bytes()
    return nmtkit(command, "--model", "model", *options, stdin=stdin).ok().out.splitlines()


def observe_translations():
    """The best translations are taken without repairs, which are no part of a stored model."""
    inputs = read_lines("inputs.txt")
    translator = Translator.load("model")
    n_best = run_model("translate", "--n-best", 3, "--format", "jsonl")
    return {
        "beam": run_model("translate", "--no-protect"),
        "greedy": translator.translate(inputs, beam=1, protect=False),
        "n_best": [json.loads(line) for line in n_best],
        "sample": translator.translate(inputs, sample=True, seed=7, temperature=2.0, top_k=3),
    }


def observe_scores():
    return Translator.load("model").score(read_lines("inputs.txt"), read_lines("references.txt"))


def observe_alignments():
    found = Translator.load("model").hypotheses(read_lines("inputs.txt"), alignments=True)
    return [" ".join(f"{source}-{target}" for source, target in best.alignment) for (best,) in found]


def observe_generated():
    return {
        "greedy": run_model("generate", "--temperature", 0, "--max-tokens", 12),
        "sample": run_model("generate", "--seed", 7, "--top-k", 5, "--max-tokens", 12),
        "unprompted": run_model("generate", "--seed", 7, "--count", 2),
    }


def observe_perplexity():
    return json.loads(nmtkit("score", "--model", "model", "--json", "references.txt").ok().out)


def observe_tokens():
    found = {}
    for folder in filter(Path.is_dir, map(Path, ("model", "exported"))):
        tokenizer = Tokenizer.load(folder)
        encoded = [tokenizer.encode(line) for line in read_lines("inputs.txt")]
        decoded = [tokenizer.decode(line.split(" ")) for line in read_lines("tokens.txt")]
        found[folder.name] = {"encoded": [" ".join(tokens) for tokens in encoded], "decoded": decoded}
    return found


def observe_info():
    folders = filter(Path.is_dir, map(Path, ("data", "model", "run", "run/data", "exported")))
    found = {str(folder): json.loads(nmtkit("info", folder, "--json").ok().out) for folder in folders}
    found["run"]["data"] = os.path.relpath(found["run"]["data"])
    return found


def observe_resumed():
    """Take the run from step 2 to step 4, which changes its folder."""
    assert "Resuming from step 2" in nmtkit("train", "recipe.yaml", "--out", "run").ok().err
    return {
        "losses": list(metrics("run").values()),
        "valid_perplexity": metrics("run", "valid_perplexity")[4],
    }


@pytest.fixture
def recorded(request, tmp_path, monkeypatch):
    """A case's results, with a copy of the case as the working directory."""
    install_outside_architecture(tmp_path / "packages", monkeypatch)
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "case"))
    return read_json("results.json")


@pytest.fixture(params=["default", "torch"])
def backend(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setenv("NMTKIT_NATIVE", "0")


@cases_with("translations")
def test_a_model_gives_the_recorded_translations_or_trees(recorded, backend):
    assert_includes(observe_translations(), recorded["translations"])


@cases_with("scores")
def test_a_model_gives_pairs_the_recorded_scores(recorded):
    assert_includes(observe_scores(), recorded["scores"])


@cases_with("alignments")
def test_a_model_gives_the_recorded_alignments(recorded):
    assert_includes(observe_alignments(), recorded["alignments"])


@cases_with("generated")
def test_a_language_model_writes_the_recorded_texts(recorded, backend):
    assert_includes(observe_generated(), recorded["generated"])


@cases_with("perplexity")
def test_a_language_model_has_the_recorded_perplexity(recorded):
    assert_includes(observe_perplexity(), recorded["perplexity"])


@cases_with("tokens")
def test_a_tokenizer_splits_and_joins_text_as_recorded(recorded):
    assert_includes(observe_tokens(), recorded["tokens"])


@cases_with("info")
def test_info_gives_the_recorded_facts(recorded):
    assert_includes(observe_info(), recorded["info"])


@cases_with("resumed")
def test_a_run_resumes_with_the_recorded_losses(recorded):
    assert_includes(observe_resumed(), recorded["resumed"])


@pytest.mark.parametrize("recorded", [FIRST], ids=["1-first"], indirect=True)
def test_the_first_stored_case_gives_its_recorded_results(recorded):
    sources = read_lines("data/valid.de")
    translator = Translator.load("model")
    assert translator.translate(sources) == recorded["texts"]["translations"]
    scores = translator.score(sources, read_lines("data/valid.en"))
    assert_includes(scores + observe_resumed()["losses"], recorded["figures"])


def test_the_current_versions_are_recorded():
    from nmtkit.store import formats

    for kind, pattern in (
        (formats.DATA, "data"),
        (formats.MODEL, "model"),
        (formats.RUN, "run"),
        (formats.CHECKPOINT, "run/*/*"),
        (formats.EXPORT, "exported"),
    ):
        documents = STORED.glob(f"*/*/{pattern}/{kind.document}")
        assert kind.version in [read_json(path)["format_version"] for path in documents]
    glossaries = STORED.glob("*/server/glossaries/*.json")
    assert formats.GLOSSARY.version in [read_json(path).get("format_version") for path in glossaries]


@pytest.mark.parametrize("recorded", [STORED / "3" / "post-sinusoidal-bpe-exported"], indirect=True)
def test_a_run_resumes_after_one_of_its_keys_has_been_renamed(recorded, monkeypatch):
    from nmtkit.store import formats, migrations

    def rename(recipe):
        return {key.replace("train.max_tokens", "train.batch_tokens"): value for key, value in recipe.items()}

    stored = Path("run/recipe.yaml")
    stored.write_text(stored.read_text().replace("  batch_tokens:", "  max_tokens:"))
    nmtkit("train", "recipe.yaml", "--out", "run").refused("max_tokens")
    monkeypatch.setattr(formats.RUN, "version", formats.RUN.version + 1)
    monkeypatch.setattr("nmtkit.recipe.loading.RECIPE_MIGRATIONS", [*migrations.RECIPE_MIGRATIONS, rename])
    assert_includes(observe_resumed(), recorded["resumed"])
    assert "max_tokens" not in stored.read_text()


@pytest.mark.parametrize("recorded", [STORED / "2" / "post-relative-wordpiece-own-data"], indirect=True)
def test_an_older_runs_recipe_goes_on_keeping_the_pairs_that_share_held_out_sentences(recorded):
    observe_resumed()
    assert "keep_held_out: true" in Path("run/recipe.yaml").read_text()
    assert "already finished" in nmtkit("train", "recipe.yaml", "--out", "run").ok().err
