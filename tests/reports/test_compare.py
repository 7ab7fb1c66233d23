import json
import shutil
import statistics
from pathlib import Path

import pytest
from helpers import metrics, nmtkit, spawn, weights

SHORT = "train.max_steps=10"


@pytest.fixture(scope="module")
def runs(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    for name, overrides in {
        "one": ["train.seed=1"],
        "two": ["train.seed=2", "data.source=de"],  # the same direction, spelt out
        "wide": ["model.d_ff=48", "train.average_last=2"],
    }.items():
        nmtkit("train", recipe, SHORT, *overrides, "--out", folder / name).ok()
    return [folder / name for name in ("one", "wide", "two")]


def compare(*arguments):
    return json.loads(nmtkit("compare", *arguments, "--json").ok().out)


def test_seeds_are_grouped_and_the_rest_is_told_apart(runs):
    one, wide, two = runs
    seeds, other = compare(*runs, one)
    assert seeds["runs"] == [str(one), str(two)]
    assert seeds["differs"] == {"model.d_ff": 32, "train.average_last": None}
    assert other["differs"] == {"model.d_ff": 48, "train.average_last": 2}
    assert other["parameters"] == sum(weight.numel() for weight in weights(wide).values())
    values = seeds["perplexity"]["values"]
    assert all(
        value in metrics(run, "valid_perplexity").values()
        for value, run in zip(values, (one, two), strict=True)
    )
    assert seeds["perplexity"]["mean"] == pytest.approx(statistics.mean(values))
    assert seeds["perplexity"]["variance"] == pytest.approx((values[0] - values[1]) ** 2 / 2)
    assert other["bleu"]["variance"] is None and other["seconds"]["mean"] > 0


def test_the_recorded_scores_are_those_of_each_runs_model(runs, texts):
    for recorded, scored in zip(compare(*runs), compare(*runs, "--on", texts / "valid"), strict=True):
        for metric in ("perplexity", "bleu"):
            assert recorded[metric]["values"] == pytest.approx(scored[metric]["values"])


def test_on_a_test_set_it_gives_what_translate_and_score_give(trained, texts):
    output = nmtkit("translate", "--model", trained, stdin=(texts / "test.de").read_text()).ok().out
    score = json.loads(nmtkit("score", texts / "test.en", "--json", stdin=output).ok().out)
    assert compare(trained, "--on", "test")[0]["bleu"]["mean"] == score["bleu"]["score"] > 0


def test_a_model_that_was_replaced_is_scored_anew(recipe, texts):
    nmtkit("train", recipe, SHORT, "--out", "run").ok()
    (before,) = compare("run")
    nmtkit("average-checkpoints", "run", "--out", "run/model").ok()
    assert before["perplexity"] != compare("run")[0]["perplexity"]
    assert compare("run") == compare("run", "--on", texts / "valid")


def test_the_tables_hold_the_same_cells(runs, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    plain, markdown = (nmtkit("compare", *runs, *flag).ok().out.splitlines() for flag in ([], ["--markdown"]))
    assert len(plain) == 3 and len(set(map(len, plain))) == 1
    assert plain[1].startswith("model.d_ff=32 train.average_last=null")
    assert [line.replace("|", "").split() for line in markdown[2:]] == [line.split() for line in plain[1:]]


def test_runs_on_other_text_are_never_grouped(recipe, texts):
    for name, train, options in (("a", "valid", []), ("b", "test", ["--lowercase"])):
        files = "--train", texts / train, "--valid", texts / "valid", "--keep-held-out", *options
        nmtkit("prepare", "--langs", "de-en", *files, "--out", "data").ok()
        nmtkit("train", recipe, "data.path=data", "train.max_steps=1", "--out", name).ok()
    first, second = compare("a", "b")
    assert first["differs"]["data"] != second["differs"]["data"]
    warnings = nmtkit("compare", "a", "b").ok().err
    assert all(cause in warnings for cause in ("different vocabularies", "lowercasing", "its own data"))
    nmtkit("compare", "a", "--on", "test").refused("no longer in", "--on PATH")
    nmtkit("compare", "b", "--on", "test").refused("has no test set")


def test_what_is_not_a_finished_run_is_named(runs, recipe):
    shutil.copytree(runs[0], "run")
    nmtkit("train", recipe, "train.seed=9", "--out", "run").refused("train.seed")
    assert len(compare("run")) == 1
    nmtkit("train", recipe, SHORT, "train.lr=0.5", "--out", "run").refused("already finished", "train.lr")
    assert compare("run", runs[0])[0]["runs"] == ["run", str(runs[0])]
    stop = {"during": "step", "call": 1, "action": "SIGTERM"}
    spawn("train", recipe, "--out", "run", fault=stop).refused(status=75)
    assert "run has not finished" in nmtkit("compare", "run", runs[1]).ok().err
    nmtkit("compare", "run").refused("None of these runs has finished")
    nmtkit("compare", Path("run/model")).refused("run/model is not a run")
