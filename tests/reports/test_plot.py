import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import metrics, nmtkit
from matplotlib import font_manager
from matplotlib.figure import Figure

from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.reports.plots.weights import labels_of

SENTENCE = "Der Hund sieht die Katze."


@pytest.fixture
def drawn(monkeypatch):
    """The figures that get saved."""
    saved = []
    original = Figure.savefig

    def save(figure, *arguments, **options):
        saved.append(figure)
        original(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", save)
    return saved


def attention(model, *options, sentence=SENTENCE):
    nmtkit("plot", "attention", sentence, "--model", model, "--out", "weights.json", *options).ok()
    written = json.loads(Path("weights.json").read_text())
    return written | {"weights": np.array(written["weights"])}


def texts_of(labels):
    return [label.get_text() for label in labels]


def test_curves_are_the_recorded_metrics_in_each_format(undisturbed, trained, drawn):
    outs = "--out", "new/c.png", "--out", "c.SVG", "--out", "c.pdf"
    nmtkit("plot", "curves", undisturbed, trained, "--metric", "loss", "--metric", "bleu", *outs).ok()
    for axes, key in zip(drawn[0].axes, ("loss", "valid_bleu"), strict=True):
        shown = [dict(zip(*line.get_data(), strict=True)) for line in axes.lines]
        assert shown == [metrics(undisturbed, key), metrics(trained, key)]
    assert texts_of(drawn[0].legends[0].texts) == ["undisturbed", "trained"]
    for name, start in (("new/c.png", b"\x89PNG"), ("c.SVG", b"<?xml"), ("c.pdf", b"%PDF")):
        assert Path(name).read_bytes().startswith(start)


def test_curves_against_time_with_an_awkward_name_and_a_line_half_written(undisturbed, drawn):
    run = Path(shutil.copytree(undisturbed, "_$x_$"))
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    nmtkit("plot", "curves", run, "--metric", "perplexity", "--against", "time").ok()
    assert drawn[0].axes[0].lines[1].get_xdata()[-1] == metrics(undisturbed, "seconds")[20] / 60
    assert texts_of(drawn[0].legends[0].texts) == ["_$x_$"]
    with (run / "metrics.jsonl").open("a") as file:
        file.write("\n")
    nmtkit("plot", "curves", run).refused("metrics.jsonl, line 15")


@pytest.mark.parametrize("kind", ["cross", "encoder", "decoder"])
def test_weights_are_distributions_over_words(trained, kind):
    written = attention(trained, "--kind", kind)
    source = ["Der", "Hund", "sieht", "die", "Katze", ".", "</s>"]
    translation = nmtkit("translate", "--model", trained, stdin=SENTENCE).ok().out.replace(".", " .").split()
    assert written["queries"] == (source if kind == "encoder" else [*translation, "</s>"])
    assert written["keys"] == (["<s>", *translation] if kind == "decoder" else source)
    assert written["weights"].shape == (2, 4, len(written["queries"]), len(written["keys"]))
    np.testing.assert_allclose(written["weights"].sum(3), 1, atol=1e-5)


def test_a_word_has_the_weight_of_its_pieces(trained):
    options = {"sentence": "Hundkatzehund"}
    words = attention(trained, "--target", "Dogcatdog", **options)
    pieces = attention(trained, "--target", "Dogcatdog", "--pieces", **options)
    assert "".join(pieces["keys"][:-1]) == words["keys"][0] == "Hundkatzehund" and len(pieces["keys"]) > 3
    wanted = pieces["weights"][:, :, :-1, :-1].sum(3).mean(2)
    np.testing.assert_allclose(words["weights"][:, :, 0, 0], wanted, atol=1e-5)


def test_labels_are_whole_characters_in_any_script(data):
    surfaces = PreparedData(data).vocabulary["de"].surfaces("(Собака) 漢字 Hund-Katze 😀 a▁b")
    labels = labels_of(surfaces, whole_words=True)
    assert " ".join(label.text for label in labels) == "( Собака ) 漢 字 Hund - Katze 😀 a ▁ b"
    assert sum(label.tokens for label in labels) == len(surfaces)


def test_each_picture_shows_the_weights_that_were_asked_for(trained, drawn):
    weights = attention(trained)["weights"]
    for options in ([], ["--layer", 1, "--head", 3], ["--grid"], ["--graph"], ["--links", 2]):
        attention(trained, "--out", "a.png", *options)
    mean, head, grid, graph, two = drawn
    np.testing.assert_allclose(mean.axes[0].images[0].get_array(), weights[-1].mean(0), atol=1e-6)
    np.testing.assert_allclose(head.axes[0].images[0].get_array(), weights[0, 2])
    maps = [image.get_array() for axes in grid.axes for image in axes.images]
    np.testing.assert_allclose(maps, weights.reshape(8, *weights.shape[2:]))
    assert (len(graph.axes[0].lines), len(two.axes[0].lines)) == (15, 2)
    positions = [text.get_position()[1] for text in two.axes[0].texts if text.get_style() == "normal"]
    query, key = np.unravel_index(weights[-1].mean(0).argmax(), weights.shape[2:])
    assert list(two.axes[0].lines[-1].get_ydata()) == [positions[query], positions[weights.shape[2] + key]]


@pytest.mark.parametrize("picture", [[], ["--graph"], ["--grid"]])
def test_labels_are_not_read_as_math(trained, drawn, picture):
    written = attention(
        trained, "--target", "$5 and $6", "--out", "a.svg", *picture, sentence="$x_$ \x1b <b>"
    )
    assert written["queries"] == ["$5", "and", "$6", "</s>"]
    shown = [
        text for text in drawn[0].findobj(lambda artist: hasattr(artist, "get_parse_math")) if text.get_text()
    ]
    assert r"\x1b" in texts_of(shown) and not any(text.get_parse_math() for text in shown)


def test_fonts_are_added_for_characters_that_the_base_font_lacks(trained, monkeypatch, drawn):
    command = "plot", "attention", "Собака 𝔄", "--target", "dog", "--model", trained
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    assert "No installed font has 𝔄," in nmtkit(*command).ok().err
    # One of matplotlib's own fonts stands in for an installed one.
    installed = [str(font_manager.findfont("STIXGeneral"))]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: installed)
    assert "No installed font" not in nmtkit(*command).ok().err
    assert drawn[1].axes[0].get_xticklabels()[0].get_fontfamily() == ["DejaVu Sans", "STIXGeneral"]


def test_bad_requests_are_refused(trained, undisturbed, monkeypatch):
    command = "plot", "attention", "--model", trained
    nmtkit(*command, SENTENCE, "--layer", 3).refused("layers 1 to 2")
    nmtkit(*command, SENTENCE, "--head", 0).refused("heads 1 to 4")
    nmtkit(*command, SENTENCE, "--out", "a.jpeg").refused(".png, .svg, .pdf, .json")
    nmtkit(*command, SENTENCE, "--kind", "encoders").refused("Did you mean 'encoder'")
    nmtkit(*command, " ").refused("0 tokens")
    nmtkit(*command, "Hund " * 300).refused("1 to 250")
    nmtkit("plot", "curves", undisturbed, "--metric", "blue").refused("'bleu'")
    assert set(Path().iterdir()) <= {Path("cache")}
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for name in ("nmtkit.reports.plots.figures", "nmtkit.reports.plots.curves"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    nmtkit("plot", "curves", undisturbed).refused("pip install matplotlib")


def test_a_recurrent_model_has_the_attention_that_it_was_given(data):
    for kind in ("mean", "none"):
        Path("r.yaml").write_text(
            f"data: {{path: {data}}}\nmodel: {{arch: gru, d_model: 8, d_hidden: 8, attention: {kind}}}\n"
            "train: {max_steps: 1, batch_tokens: 50}\nsearch: {max_extra_tokens: 0}"
        )
        nmtkit("train", "r.yaml", "--out", kind).ok()
    weights = attention("mean", "--pieces", "--target", "The dog")["weights"]
    np.testing.assert_allclose(weights, 1 / weights.shape[3], atol=1e-6)
    nmtkit("plot", "attention", SENTENCE, "--model", "mean", "--kind", "encoder").refused(
        "only cross attention"
    )
    nmtkit("plot", "attention", SENTENCE, "--model", "none").refused("no cross attention")
