"""`import fairseq` and data-bin folders.

The models are transformers' ports of fairseq's Transformer, saved as fairseq saves them.
benchmarks/fairseq_import.py compares with fairseq itself.
"""

import argparse
import io
import os
import re
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from checkpoints import BART_SIZES, train_sentencepiece
from helpers import manifest, nmtkit, write_pairs
from sacremoses import MosesTokenizer
from sentencepiece import SentencePieceProcessor
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.store.model import LoadedModel
from nmtkit.translation.seq2seq.likelihood import token_log_probs

LANGUAGES = "de", "en"
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
AWKWARD = 'Er sagt: "Das E-Auto ist gut", oder?', 'He says: "It\'s a well-made car", right?'


class Corpus:
    """Text as fairseq's examples prepare it, with its dictionaries in ./bin."""

    def __init__(self, pairs, splitter="subword-nmt", moses=True, joint=True, lowercase=False):
        self.pairs = [*pairs[0][:300], AWKWARD]
        self._moses = moses
        self._lowercase = lowercase
        lines = [
            self._tokenize(pair[side], side) for pair in [*self.pairs, *[AWKWARD] * 30] for side in (0, 1)
        ]
        if splitter == "sentencepiece":
            train_sentencepiece(
                Path("spm.model"), lines, vocab_size=200, model_type="bpe", character_coverage=1
            )
            self._split = lambda line: SentencePieceProcessor("spm.model").encode(line, out_type=str)
            self.flags = "--sentencepiece", "spm.model"
        elif splitter:
            codes = io.StringIO()
            learn_bpe(lines, codes, 200)
            merges = codes.getvalue().splitlines(keepends=True)
            fast = [line.replace("\n", " 7\n") for line in merges[1:]]
            Path("codes").write_text("".join(fast if splitter == "fastBPE" else merges))
            bpe = BPE(codes)
            self._split = lambda line: bpe.segment(line).split()
            self.flags = "--bpe-codes", "codes"
        else:
            self._split = str.split
            self.flags = ()
        counts = [
            Counter(token for pair in self.pairs for token in self.tokens(pair, side)) for side in (0, 1)
        ]
        Path("bin").mkdir()
        self.dictionaries = []
        for language, own in zip(LANGUAGES, [counts[0] + counts[1]] * 2 if joint else counts, strict=True):
            entries = [*own.most_common(), ("madeupword0000", 0)]
            Path(f"bin/dict.{language}.txt").write_text(
                "".join(f"{token} {count}\n" for token, count in entries)
            )
            self.dictionaries.append(SPECIAL + [token for token, _ in entries])

    def _tokenize(self, line, side):
        line = line.lower() if self._lowercase else line
        return MosesTokenizer(LANGUAGES[side]).tokenize(line, True, return_str=True) if self._moses else line

    def tokens(self, pair, side):
        return self._split(self._tokenize(pair[side], side))

    def ids(self, pair, side):
        return [*map(self.dictionaries[side].index, self.tokens(pair, side)), SPECIAL.index("</s>")]

    def binarize(self, split, pairs, old_format=False):
        for side, language in enumerate(LANGUAGES):
            sentences = [self.ids(pair, side) for pair in pairs]
            sizes = np.array(list(map(len, sentences)))
            offsets = np.cumsum([0, *sizes])
            ids = np.concatenate(sentences)
            if old_format:
                header = struct.pack("<8s5Q", b"TNTIDX", 1, 4, 4, len(sizes), len(sizes))
                arrays = np.arange(len(offsets)), offsets, sizes
            else:
                header = struct.pack("<9sQBQ", b"MMIDIDX", 1, 8, len(sizes))
                arrays = sizes.astype("<i4"), 2 * offsets[:-1]
            stem = f"bin/{split}.de-en.{language}"
            Path(f"{stem}.idx").write_bytes(header + b"".join(array.tobytes() for array in arrays))
            Path(f"{stem}.bin").write_bytes((ids + 1).astype("<i4") if old_format else ids.astype("<u2"))


def build_model(corpus, family="M2M100", tied=True):
    """M2M100 is pre-norm with sinusoids. BART is post-norm, with learned positions and an embedding norm."""
    import transformers

    source_size, target_size = map(len, corpus.dictionaries)
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        **BART_SIZES, vocab_size=target_size, tie_word_embeddings=tied, scale_embedding=family != "Bart"
    )
    model = getattr(transformers, f"{family}ForConditionalGeneration")(config).eval()
    if not tied:
        model.model.encoder.embed_tokens.weight = torch.nn.Parameter(torch.randn(source_size, 16) / 4)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    arguments = {
        "arch": "transformer_iwslt_de_en",
        "source_lang": "de",
        "target_lang": "en",
        "activation_fn": config.activation_function,
        "no_scale_embedding": not config.scale_embedding,
        "max_source_positions": 128,
    }
    for stack in ("encoder", "decoder"):
        arguments[f"{stack}_attention_heads"] = 2
        arguments[f"{stack}_normalize_before"] = family == "M2M100"
    weights = {name: weight for name, weight in model.model.state_dict().items() if name != "shared.weight"}
    weights |= {
        "decoder.output_projection.weight": model.lm_head.weight.data,
        "decoder.version": torch.ones(1),
    }
    return model, arguments, weights


def save(arguments, weights, **more):
    torch.save(
        {"args": None, "cfg": {"model": argparse.Namespace(**arguments)}, "model": weights, **more},
        "model.pt",
    )


def save_as_in_2018(arguments, weights):
    """As the paper's reproductions are: fused projections, numbered norms and torch's old format."""
    old = {}
    for name, weight in weights.items():
        if ".q_proj." in name:
            parts = [weights[name.replace(".q_", f".{letter}_")] for letter in "qkv"]
            old[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
        elif not re.search(r"\.[kv]_proj\.", name):
            if name.startswith("encoder"):
                name = name.replace("self_attn_layer_norm", "layer_norms.0").replace(
                    "final_layer_norm", "layer_norms.1"
                )
            old[name.replace("output_projection.weight", "embed_out")] = weight
    content = {"args": argparse.Namespace(**arguments), "model": old}
    torch.save(content, "model.pt", _use_new_zipfile_serialization=False)


def run_import(corpus, *more):
    return nmtkit("import", "fairseq", "model.pt", "--data", "bin", *corpus.flags, "--out", "imported", *more)


@pytest.mark.parametrize(
    ("text", "family", "write"),
    [
        ({}, "M2M100", save),
        ({"splitter": "fastBPE", "joint": False, "lowercase": True}, "M2M100", save_as_in_2018),
        ({"splitter": "sentencepiece", "moses": False}, "Bart", save),
        ({"splitter": "sentencepiece", "joint": False}, "Bart", save_as_in_2018),
        ({"moses": False}, "Bart", save),
        ({"splitter": None}, "M2M100", save),
    ],
)
def test_raw_text_gets_the_checkpoints_own_scores(pairs, text, family, write):
    corpus = Corpus(pairs, **text)
    model, arguments, weights = build_model(corpus, family, tied=text.get("joint", True))
    write(arguments, weights)
    log = run_import(corpus).ok().err
    assert ("not tokenized" in log) != text.get("moses", True)
    decoder = Decoder.load([Path("imported")], Runtime("cpu"))
    assert decoder.first.architecture["tie_embeddings"] == text.get("joint", True)
    for pair in corpus.pairs[-3:]:
        source, target = (torch.tensor([corpus.ids(pair, side)]) for side in (0, 1))
        logits = model(source, decoder_input_ids=target.roll(1, 1)).logits
        wanted = logits.log_softmax(2).gather(2, target[..., None]).flatten().tolist()
        ours = decoder.source_subwords.encode([pair[0]])[0], decoder.target_subwords.encode([pair[1]])[0]
        assert token_log_probs(decoder, [ours])[0] == pytest.approx(wanted, abs=1e-4)
        assert decoder.target_subwords.decode(ours[1]) == decoder.target_subwords.fold(pair[1])


@pytest.fixture
def corpus(pairs):
    return Corpus(pairs)


def test_an_imported_model_translates_and_can_be_adapted_and_distilled(corpus):
    save(*build_model(corpus)[1:])
    run_import(corpus, "--langs", "de-en").ok()
    output = nmtkit("translate", "--model", "imported", stdin="Der Hund.\nDie Katze.").ok().out
    assert len(output.splitlines()) == 2 and not re.search("@@|madeupword|<pad>", output)
    write_pairs("text", [(f"{german} Ø", f"{english} Ø") for german, english in corpus.pairs])
    data = "data.train=text", "data.source=de", "data.target=en", "search.max_extra_tokens=2"
    nmtkit(
        "train", "adapt", "train.init_from=imported", *data, "train.max_steps=2", "train.keep_better=false"
    ).ok()
    subwords = LoadedModel.load(Path("runs/adapt/model")).target_subwords
    assert subwords.decode(subwords.encode(["ØØ"])[0]) == "ØØ"


class Hostile:
    def __reduce__(self):
        return os.system, ("touch hacked",)


@pytest.mark.parametrize("in_zip", [True, False])
def test_a_hostile_pickle_is_refused_by_name(corpus, in_zip):
    torch.save({"args": Hostile(), "model": {}}, "model.pt", _use_new_zipfile_serialization=in_zip)
    run_import(corpus).refused("model.pt", "posix.system")
    assert not Path("hacked").exists() and not Path("imported").exists()


def test_another_kind_of_checkpoint_is_refused_by_name(corpus):
    _, arguments, weights = build_model(corpus)
    for arch in ("lstm_wiseman_iwslt_de_en", "transformer_lm", "fconv"):
        save(arguments | {"arch": arch}, weights)
        run_import(corpus).refused(arch)
    save(arguments, weights | {"decoder.adaptive_softmax.head.weight": torch.ones(1)})
    run_import(corpus).refused("adaptive_softmax")
    save(arguments | {"no_token_positional_embeddings": True}, weights)
    run_import(corpus).refused("--no-token-positional-embeddings")
    save(arguments, {name: weight for name, weight in weights.items() if "1.fc2" not in name})
    run_import(corpus).refused("layers.1.fc2")
    torch.save(weights, "model.pt")
    run_import(corpus).refused("not a fairseq checkpoint")
    Path("model.pt").write_bytes(Path("model.pt").read_bytes()[:2000])
    run_import(corpus).refused("cut short")


def test_wrong_dictionaries_and_codes_are_refused_by_name(corpus):
    save(*build_model(corpus)[1:])
    run_import(corpus, "--langs", "en-de").refused("from de to en")
    run_import(corpus, "--langs", "de-fr").refused("dict.fr.txt", "dict.en.txt")
    nmtkit("import", "fairseq", "model.pt", "--data", "bin", "--out", "imported").refused("--bpe-codes")
    Path("codes").write_text("#version: 0.2\nq x\nz y</w>\n")
    run_import(corpus).refused("codes does not belong")
    dictionary = Path("bin/dict.en.txt")
    lines = dictionary.read_text().splitlines(keepends=True)
    for changed, cause in [(lines[1:], "entries"), (lines[::-1], "differ"), (["token\n", *lines], "line 1")]:
        dictionary.write_text("".join(changed))
        run_import(corpus).refused("dict.en.txt", cause)


@pytest.mark.parametrize(
    ("text", "old_format"), [({}, False), ({"splitter": "sentencepiece", "moses": False}, True)]
)
def test_prepare_reads_a_data_bin_as_raw_text(pairs, text, old_format):
    corpus = Corpus(pairs, **text)
    for split, part in (("train", slice(200)), ("train1", slice(200, 290)), ("valid", slice(290, None))):
        corpus.binarize(split, corpus.pairs[part], old_format)
    nmtkit("prepare", "bin", "--vocab-size", 500, "--out", "data").ok()
    assert manifest("data")["pairs"]["train"]["read"] == 290
    assert Path("data/valid.en").read_text().splitlines() == [english for _, english in corpus.pairs[290:]]
    nmtkit("prepare", "--langs", "en-de", "--train", "bin", "--hold-out", 3, "--out", "other").ok()
    assert Path("other/valid.de").read_text().splitlines()[-1] == corpus.pairs[289][0]


def test_a_damaged_data_bin_is_refused_by_name(corpus):
    corpus.binarize("train", corpus.pairs)
    command = "prepare", "bin", "--hold-out", 3, "--out", "data"
    nmtkit(*command, "--langs", "de-fr").refused("It holds de-en")
    Path("bin/dict.en.txt").write_text("the 1\n")
    nmtkit(*command).refused("dict.en.txt", "ids beyond")
    for name, cause in (("train.de-en.en.bin", "size"), ("train.de-en.en.idx", "cut short")):
        os.truncate(f"bin/{name}", 40)
        nmtkit(*command).refused(name, cause)


def test_languages_that_fairseq_inferred_come_from_the_data_and_the_model_keeps_fp32(pairs):
    corpus = Corpus(pairs)
    _, arguments, weights = build_model(corpus)
    save(arguments | {"source_lang": None, "target_lang": None}, weights)
    command = "import", "fairseq", "model.pt", "--data", "bin", *corpus.flags, "--out", "imported"
    nmtkit(*command).refused("--langs")
    corpus.binarize("train", corpus.pairs)
    nmtkit(*command).ok()
    imported = LoadedModel.load(Path("imported"))
    assert (imported.direction[:2], imported.precision) == (LANGUAGES, "fp32")
