"""Reading trees, and scoring their brackets."""

import gzip
import itertools
import json
from pathlib import Path

import pytest
from helpers import SHARED, needs_real_data, nmtkit
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.errors import InputError
from nmtkit.formats.corpus import trees
from nmtkit.formats.lines import read_lines
from nmtkit.scoring.brackets import score_brackets
from nmtkit.scoring.evalb_params import COLLINS, parse_params
from nmtkit.vocab.brackets import linearise

DISTRIBUTED = """\
*x* A notice of copyright. *x*

( (S
    (NP-SBJ-1 (DT The) (NN dog) )
    (VP (VBD was)
      (VP (VBN seen)
        (NP (-NONE- *-1) )
        (S=2 (NP (-NONE- *) ) (VP (-NONE- *?*) ))
        (PRN (-LRB- -LRB-) (NN twice) (-RRB- -RRB-) )))
    (. .) ))
((FRAG (UH Oh)))
"""
SIMPLE = (
    "( (S (NP (DT The) (NN dog)) (VP (VBD was) (VP (VBN seen) "
    "(PRN (-LRB- -LRB-) (NN twice) (-RRB- -RRB-)))) (. .)))"
)
EVALB = SHARED / "treebank" / "evalb"


def parse(text):
    return list(itertools.chain(*trees.parse_trees(text.split("\n"), "t")))


def round_trip(tree):
    symbols = linearise(trees.to_line(trees.simplify(tree)))
    return trees.rebuild(symbols, trees.words_of(trees.simplify(tree)))


def score(gold, test, *options):
    Path("gold").write_text(gold)
    result = nmtkit("score", "gold", "--metric", "brackets", "--json", *options, stdin=test).ok()
    return json.loads(result.out)["brackets"]


def test_distributed_trees_lose_function_tags_and_empty_elements():
    assert [trees.to_line(trees.simplify(tree)) for tree in parse(DISTRIBUTED)] == [
        SIMPLE,
        "( (FRAG (UH Oh)))",
    ]
    assert " ".join(linearise("( (NP (DT a) (NN dog)))")) == "( (NP DT NN )NP )"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (A a))\n(S (A a)))", "line 2: .* too many"),
        ("(S (A a))\n(S (A a)\n(S (A a))\n", "line 2: .* lacks 1"),
        ("( (S (A a)\n  (B b))\n( (S (A a))))", "line 1: .* lacks 1"),
        ("\n(S the (N dog))", "line 2: 'the' has no tag"),
        ("(S (D the)\n dog)", "line 2: 'dog' has no tag"),
        ("The dog .", "line 1: 'The' stands outside"),
        ("(A " * 600, "line 1: .* 500 deep"),
        ("(S\n" + f" (A {'a' * 1000})\n" * 1001, "line 1: .* 1,000,000 characters"),
        ("(S (NN a) (-LRB- () (NN b) (-RRB- )))", "line 1: .* -LRB-"),
        ("(NP (DT the) (dog))", r"line 1: \(dog\) is empty"),
    ],
    ids=range(10),
)
def test_a_malformed_tree_is_named_by_its_line(text, message):
    with pytest.raises(InputError, match=f"^t, {message}"):
        parse(text)


def test_a_word_with_a_space_is_one_word_with_a_warning():
    Path("gold").write_text("(S (A a))\n(S (NN two parts))\n")
    assert (
        "gold, line 2: the tag NN has 2 words"
        in nmtkit("score", "gold", "--hyp", "gold", "--metric", "brackets").ok().err
    )
    assert trees.words_of(parse("(S (NN two parts))")[0]) == ["two_parts"]


@given(
    st.lists(st.sampled_from(["(", ")", ")", "(A ", "(B-1 ", "(-NONE- *)", "(T w)", "w", " ", "\n", "\x85"]))
)
def test_any_text_is_refused_or_survives_linearising(parts):
    try:
        found = parse("".join(parts))
    except InputError as error:
        assert str(error).startswith("t, line")
        return
    for tree in found:
        assert round_trip(tree) == trees.simplify(tree)
        assert parse(trees.to_line(tree)) == [tree]


def test_a_folder_is_read_in_order_without_its_other_files():
    for name, word in (("02/b.MRG", "b"), ("02/a.mrg", "a"), ("02/._a.mrg", "("), ("README", "(")):
        Path("wsj", name).parent.mkdir(parents=True, exist_ok=True)
        Path("wsj", name).write_text(f"(S (A {word}))")
    Path("wsj/10.mrg.gz").write_bytes(gzip.compress(b"(S (A c))"))
    assert [trees.words_of(tree) for (tree,) in trees.read_trees(Path("wsj"))] == [["a"], ["b"], ["c"]]
    Path("empty").mkdir()
    with pytest.raises(InputError, match=r"no file .* \.mrg"):
        list(trees.read_trees(Path("empty")))


def test_brackets_are_counted_by_collins_rules():
    gold = "(TOP (S (NP-SBJ (N a) (, ,)) (VP (V b) (PRT (R c)) (NP (-NONE- *)) (NP (NP (N d)))) (. .)))"
    test = "(S (NP (N a)) (, ,) (VP (V b) (ADVP (R c))) (NP (X d) (. .)))"
    result = score(gold, test)  # S, NP, PRT and one NP of two match, and VP does not
    assert (result["recall"], result["precision"]) == (pytest.approx(400 / 6), 80)
    assert (result["score"], result["tag_accuracy"]) == (pytest.approx(800 / 11), 75)


def test_references_may_span_lines_and_a_blank_hypothesis_is_skipped():
    assert score(DISTRIBUTED, f"{SIMPLE}\n( (FRAG (UH Oh)))\n\n")["complete_match"] == 100
    assert score(DISTRIBUTED, "\n( (FRAG (UH Oh)))\n")["skipped"] == 1
    assert score("(S (A a)) (S (A b))", "(S (A a))\n(())\n")["skipped"] == 1
    assert score(DISTRIBUTED, f"{SIMPLE} ( (FRAG (UH Oh)))")["score"] == 100
    nmtkit("score", "gold", "--metric", "brackets", stdin=SIMPLE).refused("1 trees", "gold has 2")


def test_reference_tags_forgive_a_different_tag_but_not_a_different_word():
    gold, test = "(S (N a) (: -))\n(S (N a))\n", "(S (N a) (SYM -))\n(S (N b))\n"
    assert score(gold, test)["errors"] == 2
    assert score(gold, test, "--reference-tags")["errors"] == 1


def test_parameters_change_what_counts():
    gold, test = "(S (A (N a) (POS ')) (B (N b)))", "(S (C (N a) ('' ')) (B (N B)))"
    rules = "# mine\nDELETE_LABEL ''\nEQ_WORD b B\nCUTOFF_LEN 2 # short\n"
    quotes = "QUOTE_LABEL POS\nQUOTE_LABEL ''\n"
    for more, wanted in (
        ("", 0),
        (quotes, 200 / 3),
        (quotes + "LABELED 0", 100),
        (quotes + "EQ_LABEL C A", 100),
    ):
        Path("my.prm").write_text(rules + more)
        result = score(gold, test, "--params", "my.prm")
        assert (result["score"], result["short"]["sentences"]) == (pytest.approx(wanted), 0)
    for line, phrase in (
        ("DELETE_LABLE X", "DELETE_LABEL"),
        ("EQ_LABEL A", "two values"),
        ("LABELED no", "number"),
    ):
        Path("my.prm").write_text(f"\n{line}")
        nmtkit("score", "gold", "--metric", "brackets", "--params", "my.prm").refused(
            "my.prm, line 2", phrase
        )


def test_options_of_another_kind_of_score_are_refused():
    nmtkit("score", "gold", "--params", "p").refused("--params", "without --metric brackets")
    nmtkit("score", "gold", "--metric", "brackets", "--metric", "bleu").refused("Another --metric")
    nmtkit("score", "gold", "--metric", "perplexity").refused("without --model")


@needs_real_data
def test_evalbs_sample_gives_evalbs_result():
    result = score(
        *((EVALB / f"sample.{end}").read_text() for end in ("gld", "tst")), "--params", EVALB / "sample.prm"
    )
    keys = "recall", "precision", "complete_match", "tag_accuracy", "sentences", "errors", "skipped"
    assert [round(result[key], 2) for key in keys] == [87.76, 90.53, 52.94, 98.15, 24, 5, 2]
    assert [round(result["short"][key], 2) for key in keys] == [81.25, 85.25, 50, 96.88, 23, 5, 2]
    assert parse_params(read_lines(EVALB / "COLLINS.prm"), "COLLINS.prm") == COLLINS


@needs_real_data
def test_linearising_and_rebuilding_real_trees_scores_100():
    golds = itertools.chain(*trees.read_trees(SHARED / "treebank" / "craft.dev.trees.gz"))
    result = score_brackets([(gold, round_trip(gold)) for gold in golds])
    assert (result.score, result.details["sentences"], result.details["errors"]) == (100, 2780, 0)
