"""Resuming a run whose own text files have changed."""

from pathlib import Path

from helpers import nmtkit, saved_steps, write_pairs


def test_a_run_does_not_resume_on_replaced_files(recipe, pairs):
    write_pairs("corpus", pairs[0][:60])
    write_pairs("dev", pairs[1][:2])
    data = ["data.path=null", "data.train=corpus", "data.valid=dev", "data.source=de", "data.target=en"]

    def train(steps):
        return nmtkit("train", recipe, *data, "data.rows=50", f"train.max_steps={steps}", "--out", "run")

    train(1).ok()
    write_pairs("corpus", pairs[0][1:60])
    train(2).refused("data.train", "corpus has changed", "--out")

    # Neither the line ends nor the rows that were never read are part of the text.
    write_pairs("corpus", [(f"{german}\r", english) for german, english in pairs[0][:55]])
    write_pairs("dev", pairs[1][:3])
    train(2).refused("data.valid", "dev has changed")
    assert saved_steps("run") == [1]

    Path("dev.de").unlink()
    Path("dev.en").unlink()
    assert "dev can no longer be read" in train(2).ok().err
    assert saved_steps("run")[-1] == 2


def test_each_pair_of_languages_is_checked(recipe, pairs):
    for prefix, rows in (("first", pairs[0][:30]), ("dev", pairs[1][:2])):
        write_pairs(prefix, rows)
    for prefix, rows in (("second", pairs[0][30:60]), ("dev", pairs[1][:2])):
        write_pairs(prefix, [(source.upper(), target) for source, target in rows], ("fr", "en"))
    data = ["data.path=null", "data.train=[first,second]", "data.valid=dev", "data.directions=[de-en,fr-en]"]
    command = "train", recipe, *data, "train.max_steps=1", "--out", "run"
    nmtkit(*command).ok()
    assert "no longer" not in nmtkit(*command).ok().err
    write_pairs("second", pairs[0][60:90], ("fr", "en"))
    nmtkit(*command).refused("second has changed")
