"""Training in one process."""

import itertools
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import (
    assert_same_weights,
    flip_byte,
    manifest,
    metrics,
    nmtkit,
    saved_steps,
    weights,
    write_pairs,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nmtkit.store.model import LoadedModel
from nmtkit.training.learner import Learner
from nmtkit.training.setup import memory, model_size
from nmtkit.training.validation.validator import Validation, Validator


@pytest.fixture
def train(recipe):
    return lambda *overrides, out="run": nmtkit("train", recipe, *overrides, "--out", out)


@pytest.fixture
def scores(monkeypatch):
    """Makes validations give these BLEU scores in turn."""

    def give(*values):
        remaining = iter(values)
        monkeypatch.setattr(
            Validator, "__call__", lambda *_: Validation({"perplexity": 9.0, "bleu": next(remaining)}, [])
        )

    return give


def test_a_run_holds_what_the_docs_promise(undisturbed):
    assert {path.name for path in undisturbed.iterdir()} == {
        *("run.json", "recipe.yaml", "metrics.jsonl", "tensorboard", "checkpoints", "model")
    }
    losses, tokens, seconds = (metrics(undisturbed, key) for key in ("loss", "tokens", "seconds"))
    assert list(losses) == list(range(2, 21, 2)) and losses[20] < losses[2] - 0.5
    assert 0.9 * 6000 < tokens[20] <= 6000 and 0 < seconds[2] < seconds[20]
    board = EventAccumulator(str(undisturbed / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx(list(losses.values()))
    assert [event.step for event in board.Scalars("valid/bleu")] == [5, 10, 15, 20]
    assert b"output:" in board.Tensors("valid/samples/text_summary")[0].tensor_proto.string_val[0]


def test_the_resolved_recipe_repeats_the_run(undisturbed):
    assert nmtkit("train", undisturbed / "recipe.yaml", "--out", "again").ok().out == ""
    assert_same_weights("again", undisturbed)


def test_an_epoch_counts_every_real_target_token(train, data):
    train("train.epochs=1", "train.batch_tokens=4000").ok()
    assert max(metrics("run", "tokens").values()) == manifest(data)["lengths"]["train"]["en"]["tokens"] + 1500


def test_own_files_are_prepared_weighted_and_not_needed_to_resume(train, pairs, texts):
    write_pairs("a", pairs[0][:50])
    write_pairs("b", pairs[0][50:100])
    own = (
        "data.path=null",
        "data.train=[a, b]",
        f"data.valid={texts}/valid",
        "data.source=en",
        "data.target=de",
    )
    train(*own, "data.weights=[1]").refused("data.weights", "a, b")
    options = *own, "data.weights=[3, 3]", "train.batch_tokens=9000"
    train(*options, "train.max_steps=1").ok()
    assert metrics("run", "tokens")[1] == 3 * (manifest("run/data")["lengths"]["train"]["de"]["tokens"] + 100)
    Path("a.de").unlink()
    assert "Resuming" in train(*options, "train.max_steps=2").ok().err


def test_how_an_update_is_split_does_not_change_it(train):
    for name, tokens in (("whole", 1000), ("split", 40)):
        train("model.dropout=0", "train.max_steps=5", f"train.micro_batch_tokens={tokens}", out=name).ok()
    assert metrics("split", "grad_norm") == pytest.approx(metrics("whole", "grad_norm"), rel=1e-4)
    assert metrics("split") == pytest.approx(metrics("whole"), rel=1e-5)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_autocast_follows_fp32(train, undisturbed, precision):
    train(f"train.precision={precision}").ok()
    assert metrics("run") != metrics(undisturbed)
    assert metrics("run") == pytest.approx(metrics(undisturbed), rel=0.01)
    assert metrics("run", "grad_norm") == pytest.approx(metrics(undisturbed, "grad_norm"), rel=0.1)


@pytest.mark.parametrize("has_bf16", [False, True])
def test_bf16_warns_only_on_a_processor_without_it(train, monkeypatch, has_bf16):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    result = train("train.precision=bf16", "train.optimizer=muon", "train.max_steps=2").ok()
    assert ("no bf16 instructions" in result.err) != has_bf16
    assert "Skipped" not in result.err


def test_a_run_in_bf16_resumes_exactly(train):
    train("train.precision=bf16", "train.max_steps=4", out="unbroken").ok()
    for steps in (2, 4):
        train("train.precision=bf16", f"train.max_steps={steps}").ok()
    assert_same_weights("run/checkpoints/step-4", "unbroken/checkpoints/step-4")


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_seven_and_thirteen_steps_equal_twenty(train, monkeypatch, optimizer):
    options = f"train.optimizer={optimizer}", "train.batch_tokens=1500"  # an epoch ends on the way
    train(*options, out="whole").ok()
    train(*options, "train.max_steps=7").ok()
    steps = []
    update = Learner.update
    monkeypatch.setattr(
        Learner, "update", lambda *arguments: steps.append(arguments[-1]) or update(*arguments)
    )
    train(*options).ok()
    assert steps == list(range(8, 21))
    assert_same_weights("run", "whole")


def test_the_best_score_and_patience_survive(train, scores):
    scores(6, 5, 4)
    train("train.patience=2", "train.max_steps=10").ok()
    assert "Stopped early" in train("train.patience=2").ok().err
    assert saved_steps("run") == [5, 10, 15]
    assert_same_weights("run/model", "run/checkpoints/step-5")


@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "optimizer.safetensors", "training.json", "config.json", "sentencepiece.model"],
)
@pytest.mark.parametrize(
    "damage", [flip_byte, lambda path: path.write_bytes(path.read_bytes()[:99])], ids=["flipped", "cut"]
)
def test_damage_is_detected_and_resuming_falls_back(train, undisturbed, name, damage):
    shutil.copytree(undisturbed, "run")
    damage(Path("run/checkpoints/step-20", name))
    assert "Falling back to step-15" in train().ok().err
    assert Path("run/checkpoints/damaged-step-20").exists()
    assert_same_weights("run", undisturbed)
    assert len(Path("run/metrics.jsonl").read_text().split("\n")) == len(
        (undisturbed / "metrics.jsonl").read_text().split("\n")
    )


def test_a_run_is_not_restarted_over_damaged_checkpoints_or_data(train, data):
    train("train.max_steps=1").ok()
    flip_byte(Path("run/checkpoints/step-1/model.safetensors"))
    train().refused("Every checkpoint")
    flip_byte(shutil.copytree(data, Path("copy")) / "train-00000.tokens.npy")
    train("data.path=copy", out="other").refused("train-00000.tokens.npy is damaged")


def test_the_largest_batch_is_found_before_step_1(train, monkeypatch):
    forward = Learner.forward
    sizes = []

    def small_gpu(learner, batch):
        sizes.append(max(len(side.layout.rows) for side in (batch.source, batch.target)))
        if sizes[-1] > limit:
            raise torch.OutOfMemoryError
        return forward(learner, batch)

    monkeypatch.setattr(Learner, "forward", small_gpu)
    limit = 150
    train("train.epochs=1", "train.max_steps=999", "train.save_every=999").ok()
    assert max(sizes) > 150 >= max(sizes[10:]) > 100
    train("train.micro_batch_tokens=300", out="fixed").refused("train.micro_batch_tokens=300")
    limit = 5
    train("train.micro_batch_tokens=1", out="none").refused("too little memory for one pair")
    assert not saved_steps("fixed") and not saved_steps("none")


OUT_OF_MEMORY = [
    torch.OutOfMemoryError(),
    torch.AcceleratorError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
]


def fail_on_large_batches(monkeypatch, error, most_sentences):
    forward = Learner.forward

    def small_gpu(learner, batch):
        if batch.target.layout.sentences > most_sentences(batch):
            raise error
        return forward(learner, batch)

    monkeypatch.setattr(Learner, "forward", small_gpu)


@pytest.mark.parametrize("error", OUT_OF_MEMORY, ids=["torch", "cuda", "cublas", "cudnn"])
def test_every_kind_of_allocation_failure_lowers_the_micro_batch(train, monkeypatch, error):
    fail_on_large_batches(monkeypatch, error, lambda batch: 5)
    assert "up to 450" not in train("train.max_steps=1").ok().err


def test_a_later_step_that_runs_out_of_memory_is_split_and_gives_the_same_update(train, monkeypatch):
    options = "model.dropout=0", "train.max_steps=5"
    train(*options, out="roomy").ok()
    # The batch that is tried before step 1 has only token 0, and it fits.
    fail_on_large_batches(monkeypatch, OUT_OF_MEMORY[0], lambda batch: 5 if batch.labels[0] else 999)
    assert train(*options).ok().err.count("ran out of memory") == 1
    assert metrics("run", "grad_norm") == pytest.approx(metrics("roomy", "grad_norm"), rel=1e-4)
    assert metrics("run") == pytest.approx(metrics("roomy"), rel=1e-5)


def test_on_a_cpu_the_micro_batch_follows_the_activations(train, monkeypatch):
    monkeypatch.setattr(memory, "CPU_ACTIVATION_BYTES", 2**20)
    logs = [train("train.max_steps=1", f"model.d_ff={size}", out=str(size)).ok().err for size in (32, 512)]
    small, large = (int(log.partition("up to ")[2].split()[0]) for log in logs)
    assert 450 > small > 1.5 * large


def test_a_model_that_outweighs_the_allowance_gets_a_larger_one(train, monkeypatch):
    sizes = []
    for allowance in (1, 2**10):
        monkeypatch.setattr(memory, "CPU_ACTIVATION_BYTES", allowance)
        log = train("train.max_steps=1", "model.d_model=256", out=str(allowance)).ok().err
        sizes.append(int(log.partition("up to ")[2].split()[0]))
    assert sizes[0] == sizes[1] > 100


def test_overlong_and_blank_validation_lines_are_handled(train, pairs, texts):
    write_pairs("valid", [*pairs[1], ("", "dog"), ("Hund", ""), ("Hund " * 3000, "dog " * 3000)])
    own = (
        "data.path=null",
        f"data.train={texts}/train",
        "data.valid=valid",
        "data.source=de",
        "data.target=en",
    )
    log = train(*own, "data.max_length=40", "train.max_steps=1").ok().err
    assert log.index("Validation line 15") < log.index("step 1/1")
    assert 1 < metrics("run", "valid_perplexity")[1] < 10_000


def test_a_missing_metric_dependency_is_found_before_step_1(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "sacrebleu.tokenizers.tokenizer_ja_mecab", None)
    train("train.bleu_tokenize=ja-mecab").refused("sacrebleu[ja]")
    assert not saved_steps("run")


def test_a_new_learning_rate_is_applied_and_logged(train, undisturbed):
    train("train.max_steps=10").ok()
    assert "train.lr changed from 0.003 to 1e-09" in train("train.lr=1e-9").ok().err
    assert metrics("run", "lr")[20] < 1e-9
    assert_same_weights("run", undisturbed / "checkpoints/step-10", tolerance=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        "model.d_ff=64",
        "model.heads=4",
        "train.seed=2",
        "train.optimizer=muon",
        "train.batch_tokens=9",
        "data.source=en",
    ],
)
def test_other_changes_are_refused_by_name(train, undisturbed, change):
    shutil.copytree(undisturbed, "run")
    train(change, "train.max_steps=21").refused("cannot resume", change.partition("=")[0])
    assert Path("run/recipe.yaml").read_text() == (undisturbed / "recipe.yaml").read_text()


def test_data_may_move_but_not_change(train, undisturbed, texts, data):
    shutil.copytree(undisturbed, "run")
    command = (
        "prepare",
        "--langs",
        "de-en",
        "--train",
        texts / "test",
        "--valid",
        texts / "valid",
        "--out",
        "other",
    )
    nmtkit(*command).ok()
    train("data.path=other").refused("another vocabulary")
    nmtkit(*command, "--vocab-from", data).ok()
    train("data.path=other").refused("other data")
    train(f"data.path={shutil.copytree(data, 'moved')}", "train.max_steps=21").ok()


def test_a_finished_run_says_so_and_stays_as_it_is(train):
    train("train.average_last=2").ok()
    before = weights("run/model"), Path("run/metrics.jsonl").read_text().count("\n")
    assert "already finished" in train("train.average_last=2").ok().err
    torch.testing.assert_close(
        (weights("run/model"), Path("run/metrics.jsonl").read_text().count("\n")), before
    )


def test_the_best_and_the_newest_survive_in_numeric_order(train, scores):
    scores(2, 6, 4)
    for steps in (9, 10, 100):
        train(
            f"train.max_steps={steps}",
            "train.save_every=999",
            "train.keep_checkpoints=1",
            "train.batch_tokens=30",
        ).ok()
    assert saved_steps("run") == [10, 100]
    assert_same_weights("run/model", "run/checkpoints/step-10")


def test_the_recipes_average_is_of_scheduled_checkpoints(train, undisturbed, scores):
    scores(*itertools.repeat(1, 20))
    train("train.average_last=3", "train.keep_checkpoints=1", "train.valid_every=3").ok()
    nmtkit("average-checkpoints", undisturbed, "--last", 3, "--out", "mean").ok()
    assert_same_weights("run/model", "mean")


def test_a_warm_up_longer_than_the_run_is_warned_of_first(train):
    log = train("train.max_steps=2").ok().err
    assert log.index("warning: The warm-up") < log.index("step 2/2")


def test_a_run_that_began_without_a_length_ratio_keeps_its_limit(train):
    train("search.max_extra_tokens=50", "train.max_steps=1").ok()
    stored = yaml.safe_load(Path("run/recipe.yaml").read_text())
    del stored["search"]["max_length_ratio"]  # as in the runs of the first release
    Path("run/recipe.yaml").write_text(yaml.safe_dump(stored))
    unset = "search.max_extra_tokens=null"
    assert "already finished" in train(unset, "train.max_steps=1").ok().err
    assert "max_length_ratio" not in train(unset, "train.max_steps=2").ok().err
    assert LoadedModel.load(Path("run/model")).search.max_length_ratio is None
    for steps in (1, 2):
        train(unset, f"train.max_steps={steps}", out="new").ok()
        assert LoadedModel.load(Path("new/model")).search.max_length_ratio == 2


def test_a_ratio_filter_that_is_turned_off_stays_off_on_resuming(train):
    options = "data.path=null", "data.corpus=demo-de-en", "data.rows=100", "data.max_ratio=null"
    train(*options, "train.max_steps=1", "train.valid_beam=1").ok()
    assert "Resuming" in nmtkit("train", "run/recipe.yaml", "train.max_steps=2", "--out", "run").ok().err
    (folder,) = (path.parent for path in Path("data").glob("*/manifest.json"))
    assert manifest(folder)["options"]["max_ratio"] is None


def test_a_cut_line_of_metrics_is_dropped_on_resuming(train, undisturbed):
    shutil.copytree(undisturbed, "run")
    path = Path("run/metrics.jsonl")
    path.write_bytes(path.read_bytes()[:-20])
    train("train.max_steps=22").ok()
    nmtkit("info", "run").ok()
    assert list(metrics("run", "valid_bleu")) == [5, 10, 15, 22]


@pytest.mark.parametrize(
    "sizes",
    [
        ["model.d_ff=2000000000"],
        [f"model.d_ff={2**62}"],
        [f"model.d_k={2**62}"],
        ["model.d_model=512", "model.encoder_layers=1000000000"],
        ["model.encoder_layers=1000000000"],
    ],
)
def test_a_model_too_large_for_memory_is_refused_before_it_is_built(train, monkeypatch, sizes):
    monkeypatch.setattr(model_size, "machine_memory", lambda: 2**33)
    monkeypatch.setattr(model_size, "_MAX_TENSORS", 5000)
    train(*sizes).refused("The model is too large")


def test_a_huge_batch_is_split_and_a_huge_micro_batch_is_refused(train):
    huge = f"train.batch_tokens={2**63 - 1}", "train.max_steps=1"
    train(*huge, f"train.micro_batch_tokens={2**50}").refused("too little memory", "train.micro_batch_tokens")
    train(*huge, "train.micro_batch_tokens=4000").ok()


@pytest.mark.parametrize(("precision", "advises_fp32"), [("auto", False), ("bf16", True)])
def test_a_diverged_run_is_advised_to_try_fp32_only_if_it_is_not_using_it(
    train, monkeypatch, precision, advises_fp32
):
    monkeypatch.setattr(Learner, "update", lambda *_: torch.full((3,), torch.nan))
    result = train(f"train.precision={precision}", "train.max_steps=2").refused("diverged", status=1)
    assert ("precision=fp32" in result.err) == advises_fp32


def test_a_folder_that_is_not_a_run_is_left_alone(train):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    train().refused("left alone")
    assert [path.name for path in Path("run").iterdir()] == ["notes.txt"]
