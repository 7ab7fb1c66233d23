"""Size limits, control characters in text, and files that try to name paths outside their folder."""

import gzip
import json
import shutil
import tracemalloc
import unicodedata
from pathlib import Path

import pytest
from helpers import metrics, nmtkit, write_pairs
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

from nmtkit.data.pairs import find_text
from nmtkit.errors import InputError
from nmtkit.formats.corpus.sgml import read_together
from nmtkit.formats.corpus.trees import read_trees
from nmtkit.formats.lines import read_lines
from nmtkit.recipe.loading import load_recipe
from nmtkit.system.unicode import normalize

AWKWARD = "[/bold] $x_ <script> \x1b[31m \u202e **b**"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def pairs_of(path):
    return list(find_text(str(path), ("de", "en"), None).read())


@pytest.mark.parametrize(
    ("read", "start", "filling", "message"),
    [
        (lambda path: list(read_lines(path)), "", "a", "longer than 1,000,000"),
        (pairs_of, 'de,en\na,"', "b" * 99 + "\n", "double quotes"),
        (pairs_of, "<tmx>", "<a>", "nested more than 100"),
        (pairs_of, "<tmx><!--", "a", "a tag or a comment"),
        (lambda path: read_together([path], None), "<refset><seg>", "a" * 99 + "\n", "do not pair up"),
        (lambda path: list(read_trees(path)), "", " (S\n", "more than 500 deep"),
        (load_recipe, "", "# a\n", "more than 100,000 characters"),
        (load_recipe, ALIASES, "", "with aliases expanded"),
        (load_recipe, "a: " + "[" * 30 + "]" * 30, "", "20 levels"),
    ],
    ids=range(9),
)
def test_a_file_past_a_limit_is_refused_in_bounded_memory(read, start, filling, message):
    megabyte = gzip.compress(filling.encode() * (10**6 // max(1, len(filling))))
    Path("file").write_bytes(gzip.compress(start.encode()) + megabyte * 500)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(Path("file"))
        assert tracemalloc.get_traced_memory()[1] < 30 * 10**6
    finally:
        tracemalloc.stop()


def test_normalizing_a_very_long_run_of_combining_marks_loses_none():
    line = "a" + "\u0316\u0301" * 200_000
    assert sorted(unicodedata.normalize("NFD", normalize(line)[:1]) + normalize(line)[1:]) == sorted(line)


def test_awkward_sentences_and_paths_send_no_control_codes_to_the_terminal(recipe, pairs):
    name = AWKWARD.replace("/", "")
    write_pairs(name, [(f"{AWKWARD} {german}", f"{AWKWARD} {english}") for german, english in pairs[1]])
    own = "data.path=null", f"data.train=x{name}", f"data.valid=x{name}", "data.source=de", "data.target=en"
    for code in ("de", "en"):
        Path(f"{name}.{code}").rename(f"x{name}.{code}")
    hypotheses = "--hyp", f"x{name}.en", "--hyp", f"x{name}.de"
    results = [
        nmtkit("train", recipe, *own, "data.keep_held_out=true", "train.max_steps=1", "--out", name).ok(),
        nmtkit("info", name).ok(),
        nmtkit("info", f"{name}/data").ok(),
        nmtkit("score", f"x{name}.en", *hypotheses).ok(),
        nmtkit("score", f"{name}/missing").refused(),
        nmtkit("translate", "--model", f"{name}/missing").refused(),
    ]
    for result in results:
        assert "<script>" in result.out + result.err and not {"\x1b", "\u202e"} & set(result.out + result.err)

    events = EventAccumulator(f"{name}/tensorboard").Reload()
    page = markdown_to_safe_html(events.Tensors("valid/samples/text_summary")[0].tensor_proto.string_val[0])
    assert "[/bold] $x_ &lt;script&gt;" in page and "**b**" in page and "\x1b" not in page
    assert metrics(name, "valid_bleu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config["checksums"].update({"../secret": "0"}), "outside it"),
        (lambda config: config.update(subwords={"languages": {"../de": config["subwords"]}}), "outside it"),
        (lambda config: config["model"].update(arch="os:system"), "no architecture"),
        (lambda config: config["model"].update(d_ff=10**9), "does not fit"),
        (lambda config: config["model"].update(encoder_layers=10**9), "does not fit"),
    ],
    ids=range(5),
)
def test_a_model_config_cannot_name_outside_files_or_code_or_wrong_sizes(undisturbed, change, message):
    document = Path(shutil.copytree(undisturbed / "model", "model"), "config.json")
    config = json.loads(document.read_text())
    change(config)
    document.write_text(json.dumps(config))
    nmtkit("translate", "--model", "model").refused(message)


def test_a_recipe_runs_no_code_and_fetches_no_tokenizer(recipe):
    Path("recipe.yaml").write_text('data: !!python/object/apply:os.mkdir ["code-ran"]\n')
    nmtkit("train", "recipe.yaml").refused("line 1")
    assert not Path("code-ran").exists()
    nmtkit("train", recipe, "train.bleu_tokenize=flores200").refused("downloads")
