"""Record cases for test_stored.py: PYTHONPATH=tests python tests/store/record_stored.py VERSION [CASE...]

Run it with the nmtkit that writes that format version. A case that exists is left alone. Each case holds:

    recipe.yaml      four steps of training
    data/            prepared text, unless the run holds its own
    run/             the recipe's run, ended at step 2
    model/           a model that has trained for longer, so that its outputs depend on its input
    exported/        in one case, the model for CTranslate2
    *.txt            inputs, their references, and output tokens to decode
    results.json     what all these gave

The case `server` is a server's data folder, with one glossary.

A case is kept only if its results survive a change of rounding. Otherwise the next seed is tried.
"""

import contextlib
import hashlib
import io
import json
import os
import random
import shutil
import socket
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import sentencepiece
import test_stored
import torch
import yaml
from helpers import nmtkit, write_pairs
from safetensors.torch import load_file, save_file
from servers import serving
from test_stored import STORED, assert_includes, install_outside_architecture, read_json, read_lines

from nmtkit import Translator

NOUNS = {"Hund": "dog", "König": "king", "Koch": "cook", "Fuchs": "fox", "Vogel": "bird"}
ADJECTIVES = {"alte": "old", "große": "big", "kluge": "clever"}
VERBS = {"sieht": "sees", "hört": "hears", "ruft": "calls"}
UNSEEN_PAIR = ("Der Bär ruft den Vogel!", "The bear calls the bird!")
MODEL_STEPS = 200
WEIGHT_NOISE = 3e-5  # relative, and some hundred times the rounding of fp32


@dataclass(frozen=True)
class Case:
    """The four dictionaries are the sections of its recipe."""

    data: dict
    model: dict
    train: dict = field(default_factory=dict)
    search: dict = field(default_factory=lambda: {"max_extra_tokens": 3})
    own_data: bool = False
    imported: bool = False
    exported: bool = False

    @property
    def task(self):
        return self.data.get("task", "translate")


def transformer(**settings):
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 8, "d_ff": 16, "heads": 2}
    return sizes | {"dropout": 0} | settings  # the C kernels and torch draw different dropout masks


def language_model(**settings):
    sizes = {"decoder_layers": 2, "d_model": 8, "d_ff": 16, "heads": 2}
    return {"arch": "transformer-lm", "dropout": 0} | sizes | settings


MUON = {"optimizer": "muon", "muon_lr": 0.03}
WORDS = {"subwords": "word"}
CASES = {
    "post-sinusoidal-bpe-exported": Case(
        {"subwords": "bpe", "vocab_size": 340}, transformer(), search={}, exported=True
    ),
    "pre-rotary-unigram-muon": Case(
        {"subwords": "unigram", "vocab_size": 310},
        transformer(norm="pre", positions="rotary", activation="swish"),
        MUON,
    ),
    "pre-learned-bias-subword-nmt": Case(
        {"subwords": "subword-nmt", "vocab_size": 335},
        transformer(norm="pre", positions="learned", max_positions=40, output_bias=True, activation="gelu"),
        {"weight_decay": 0.01, "clip_norm": 1.0},
    ),
    "post-relative-wordpiece-own-data": Case(
        {"subwords": "wordpiece", "vocab_size": 325, "lowercase": True},
        transformer(positions="relative", max_distance=3, d_k=6, d_v=2),
        own_data=True,
    ),
    "pre-alibi-window-separate-words": Case(
        WORDS | {"separate_vocabularies": True},
        transformer(norm="pre", positions="alibi", attention_window=2, encoder_layers=2, decoder_layers=2),
        MUON,
    ),
    "gru": Case(
        WORDS | {"separate_vocabularies": True, "lowercase": True},
        {"arch": "gru", "d_model": 8, "d_hidden": 12, "dropout": 0},
    ),
    "outside-architecture": Case(WORDS, {"arch": "bag", "size": 8}),
    "lm-rotary-window": Case(
        {"task": "lm", "subwords": "wordpiece", "vocab_size": 320},
        language_model(norm="pre", positions="rotary", attention_window=3),
        MUON,
        search={},
    ),
    "lm-learned-untied": Case(
        WORDS | {"task": "lm", "lowercase": True},
        language_model(positions="learned", max_positions=24, tie_embeddings=False, d_ff=0),
        search={},
    ),
    "parser": Case({"task": "parse", "max_length": 40}, transformer(norm="pre"), MUON, search={}),
    "marian-fine-tuned": Case(
        {}, {}, {"init_from": "model", "freeze": ["encoder"], "lr": 0.003}, own_data=True, imported=True
    ),
    "marian-adapted": Case(
        {}, {}, {"auto": True, "init_from": "model", "lr": 0.003}, own_data=True, imported=True
    ),
}
SERVER = "server"  # the one case that is not a model


def generate_phrase(rng, article, ending):
    """A noun phrase in German, in English and as a tree."""
    noun = rng.choice(list(NOUNS))
    adjectives = rng.sample(list(ADJECTIVES), rng.randrange(2))
    german = [article, *(word + ending for word in adjectives), noun]
    english = ["the", *(ADJECTIVES[word] for word in adjectives), NOUNS[noun]]
    leaves = "".join(f"(JJ {ADJECTIVES[word]}) " for word in adjectives)
    return " ".join(german), " ".join(english), f"(NP (DT the) {leaves}(NN {NOUNS[noun]}))"


def generate_sentences(count):
    """Distinct sentences, each in German, in English and as a tree."""
    rng = random.Random(1)
    sentences = {}
    while len(sentences) < count:
        subject = generate_phrase(rng, "Der", "")
        object_ = generate_phrase(rng, "den", "n")
        verb = rng.choice(list(VERBS))
        german = f"{subject[0]} {verb} {object_[0]}."
        english = f"{subject[1]} {VERBS[verb]} {object_[1]}.".capitalize()
        tree = f"( (S {subject[2]} (VP (VBZ {VERBS[verb]}) {object_[2]}) (. .)) )"
        sentences[german] = (german, english, tree)
    return list(sentences.values())


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def write_texts(task, sentences):
    """Write text/ to train on, and the inputs and references to observe with."""
    Path("text").mkdir()
    valid = sentences[:3]
    for path, rows in (("text/valid", valid), ("text/train", sentences[3:])):
        if task == "translate":
            write_pairs(path, rows)
        elif task == "lm":
            write_lines(path, [english for _, english, _ in rows])
        else:
            write_lines(path, [tree for _, _, tree in rows])
    pairs = [*valid, UNSEEN_PAIR]
    english = [pair[1] for pair in pairs]
    if task == "parse":
        write_lines("inputs.txt", [f"{line[:-1].lower()} ." for line in english])
        return
    write_lines("references.txt", english)
    if task == "lm":
        write_lines("inputs.txt", ["The old", "The king hears the", "The bear"])
    else:
        write_lines("inputs.txt", [pair[0] for pair in pairs])


def build_marian(folder, sentences, seed):
    """Save a checkpoint with transformers' own Marian classes, after a little training."""
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir()
    sides = {"source": [row[0] for row in sentences], "target": [row[1] for row in sentences]}
    pieces = ["</s>", "<unk>"]
    for name, lines in sides.items():
        proto = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=proto,
            vocab_size=40,
            hard_vocab_limit=False,
            normalization_rule_name="identity",  # the usual rule's table takes 240 kB
            minloglevel=2,
        )
        (folder / f"{name}.spm").write_bytes(proto.getvalue())
        processor = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
        pieces += processor.id_to_piece(list(range(3, len(processor))))
    ids = {piece: index for index, piece in enumerate(dict.fromkeys([*pieces, "<pad>"]))}
    (folder / "vocab.json").write_text(json.dumps(ids))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")]
    tokenizer = MarianTokenizer(*files, source_lang="de", target_lang="en")
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = MarianConfig(
        **{f"{stack}_{key}": value for stack in ("encoder", "decoder") for key, value in sizes.items()},
        vocab_size=len(ids),
        decoder_vocab_size=len(ids),
        pad_token_id=tokenizer.pad_token_id,
        decoder_start_token_id=tokenizer.pad_token_id,
        d_model=16,
        dropout=0.0,
        max_position_embeddings=64,
        activation_function="swish",
        scale_embedding=True,
    )
    torch.manual_seed(seed)
    model = MarianMTModel(config)
    model.final_logits_bias += 0.3 * torch.randn_like(model.final_logits_bias)
    batch = tokenizer(sides["source"], text_target=sides["target"], padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    learned = [weight for name, weight in model.named_parameters() if "embed_positions" not in name]
    optimizer = torch.optim.Adam(learned, lr=0.01)
    for _ in range(MODEL_STEPS):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def prepare(case):
    """The recipe's `data` section. The text is prepared now, unless the run is to do that."""
    data = case.data | {"train": "text/train", "valid": "text/valid"}
    if case.own_data:
        return data | {"source": "de", "target": "en"}
    options = ["--langs", "de-en"] if case.task == "translate" else []
    for key, value in data.items():
        options.append("--" + key.replace("_", "-"))
        if value is not True:
            options.append(value)
    nmtkit("prepare", *options, "--out", "data").ok()
    return {"path": "data"}


def build(case, seed):
    """Write the case's folders in the working directory."""
    sentences = generate_sentences(83)
    write_texts(case.task, sentences)
    train = {"batch_tokens": 200, "max_steps": 4, "warmup_steps": 2, "lr": 0.03, "log_every": 1, "seed": seed}
    recipe = {"data": prepare(case), "model": case.model, "train": train | case.train, "search": case.search}
    Path("recipe.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    if case.imported:
        build_marian(Path("scratch"), sentences[3:], seed)
        nmtkit("import", "marian", "scratch", "--out", "model").ok()
    else:
        longer = [f"train.max_steps={MODEL_STEPS}", "train.warmup_steps=20", "train.schedule=hold-decay"]
        nmtkit("train", "recipe.yaml", *longer, "--out", "scratch").ok()
        shutil.copytree("scratch/model", "model")
    nmtkit("train", "recipe.yaml", "train.max_steps=2", "--out", "run").ok()
    if case.exported:
        nmtkit("export", "ctranslate2", "model", "--out", "exported").ok()
    if case.task != "lm":
        found = Translator.load("model").hypotheses(read_lines("inputs.txt"))
        write_lines("tokens.txt", [" ".join(best.tokens) for (best,) in found])
    shutil.rmtree("scratch")
    shutil.rmtree("text")
    shutil.rmtree("run/tensorboard")  # its file is named after the machine


def result_keys(case):
    if case.task == "lm":
        return ["generated", "perplexity"]
    if case.task == "parse":
        return ["translations", "tokens"]
    if case.model.get("arch") == "bag":  # it has no attention to align by
        return ["translations", "scores", "tokens"]
    return ["translations", "scores", "alignments", "tokens"]


@contextlib.contextmanager
def in_copy(folder):
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        with contextlib.chdir(copy):
            yield


def observe(keys):
    return {key: getattr(test_stored, f"observe_{key}")() for key in keys}


def add_weight_noise(folder):
    path = folder / "model.safetensors"
    weights = load_file(path)
    save_file({name: one * (1 + WEIGHT_NOISE * torch.randn_like(one)) for name, one in weights.items()}, path)
    config = read_json(folder / "config.json")
    config["checksums"][path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
    (folder / "config.json").write_text(json.dumps(config))


def assert_no_near_ties(folder, results, keys):
    """The results have to hold without the compiled code, and with slightly different weights."""
    with in_copy(folder), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("NMTKIT_NATIVE", "0")
        assert_includes(observe(results), results)
    for seed in range(6):
        with in_copy(folder):
            torch.manual_seed(seed)
            add_weight_noise(Path("model"))
            assert_includes(results, observe(keys))


def assert_no_machine_names(folder):
    names = [tempfile.gettempdir() + os.sep, str(STORED.parents[1]), sys.base_prefix, socket.gethostname()]
    for path in filter(Path.is_file, folder.rglob("*")):
        content = path.read_bytes()
        for name in names:
            assert len(name) < 4 or name.encode() not in content, f"{path} holds {name}"


def record(case, destination):
    keys = result_keys(case)
    for seed in range(1, 11):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with contextlib.chdir(folder):
                build(case, seed)
            with in_copy(folder):
                results = observe([*keys, "info", "resumed"])
            try:
                assert_no_near_ties(folder, results, keys)
            except AssertionError as error:
                print(f"{destination.name}: with seed {seed}, rounding changes {error}")
                continue
            write_lines(folder / "results.json", [json.dumps(results, indent=1, ensure_ascii=False)])
            assert_no_machine_names(folder)
            shutil.copytree(folder, destination)
            return
    sys.exit(f"{destination.name}: no seed gives stable results.")


def record_server(destination):
    entries = "Hund\tcafé\nKönig\tmonarch"
    fields = {"name": "Fables", "source_lang": "de", "target_lang": "en", "entries_format": "tsv"}
    with serving(STORED / "1" / "first" / "model", "--data-dir", destination) as server:
        server.post("/v2/glossaries", fields | {"entries": entries}).json(201)


def main(version, *names):
    if unknown := set(names) - {*CASES, SERVER}:
        sys.exit(f"There is no case {min(unknown)}. Choose from: {', '.join(CASES)}.")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as packages, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        install_outside_architecture(Path(packages), monkeypatch)
        for name in names or [*CASES, SERVER]:
            destination = STORED / version / name
            if destination.exists():
                print(f"{name}: already recorded")
                continue
            if name == SERVER:
                record_server(destination)
            else:
                record(CASES[name], destination)
            print(f"{name}: recorded")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
