"""Importing checkpoints of each family, held against transformers."""

import functools
import json
import shutil
from pathlib import Path

import checkpoints
import ctranslate2
import pytest
import torch
from checkpoints import edit_json
from helpers import decoder_of, metrics, nmtkit
from safetensors.torch import load_file, save_file

from nmtkit import Tokenizer, Translator
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.store.specs import TransformerSpec
from nmtkit.translation.seq2seq.likelihood import token_log_probs

LINES = ["Der Hund sieht die Katze.", "Zwei Füchse finden die alte Maus, weil der König im Garten ruft.", "a"]
TARGET = "The dog sees two cats."
FAMILIES = {
    "marian": checkpoints.marian,
    "marian-gelu": functools.partial(checkpoints.marian, activation_function="gelu", scale_embedding=False),
    "marian-separate": functools.partial(checkpoints.marian, share_encoder_decoder_embeddings=False),
    "marian-starts-with-the-end": functools.partial(checkpoints.marian, decoder_start_token_id=0),
    "t5": checkpoints.t5,
    "flan": functools.partial(
        checkpoints.t5, feed_forward_proj="gated-gelu", tie_word_embeddings=False, own_output=True
    ),
    "mt5": functools.partial(checkpoints.t5, multilingual=True, own_output=True),
    "madlad": functools.partial(checkpoints.t5, tags=["<2en>", "<2fr>"]),
    "m2m100": checkpoints.m2m100,
    "nllb": checkpoints.nllb,
    "mbart50": checkpoints.mbart50,
    "bart": checkpoints.bart,
    "bart-old-files": functools.partial(checkpoints.bart, old_files=True),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory, pairs):
    """From a family's name to its folder and what transformers makes of that."""

    @functools.cache
    def build(family):
        folder = tmp_path_factory.mktemp(family)
        return folder, FAMILIES[family](folder, pairs)

    return build


@pytest.fixture
def opus(build):
    """A Marian checkpoint that a test may change."""
    return Path(shutil.copytree(build("marian")[0], "opus"))


@torch.no_grad()
def assert_matches(folder, built):
    model, tokenizer, prefix, forced = built
    decoder = Decoder.load_to_translate([Path(folder)], Runtime(), "de-en")
    template, pieces = decoder.template, decoder.target_subwords.pieces
    source_ids = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    target_ids = tokenizer.target_encoder if getattr(tokenizer, "separate_vocabs", False) else source_ids
    start = [model.config.decoder_start_token_id, *([] if forced is None else [forced])]
    assert [target_ids[pieces[index]] for index in template.target_prefix] == start

    rules = decoder.rules(12)
    allowed = {target_ids[piece] for index, piece in enumerate(pieces) if index not in rules.banned}
    for line in LINES:
        inputs = tokenizer(prefix + line, return_tensors="pt")
        (source,) = decoder.source_subwords.encode([line])
        read = [decoder.source_subwords.pieces[index] for index in template.encoder_input(source)]
        assert [source_ids[piece] for piece in read] == inputs["input_ids"][0].tolist()

        def next_log_probs(output, inputs=inputs):
            logits = model(**inputs, decoder_input_ids=torch.tensor([start + output])).logits[0]
            if model.config.model_type == "marian":  # Marian itself has no such token
                logits[:, target_ids["<pad>"]] = -torch.inf
            return logits.log_softmax(1)

        (target,) = decoder.target_subwords.encode([TARGET])
        labels = [target_ids[pieces[index]] for index in (*target, template.end)]
        theirs = next_log_probs(labels[:-1])[len(start) - 1 :].gather(1, torch.tensor(labels)[:, None])
        assert token_log_probs(decoder, [(source, target)])[0] == pytest.approx(
            theirs[:, 0].tolist(), abs=2e-4
        )

        ((greedy,),) = decoder.decode(
            [Request(source, template, rules._replace(blank=()), DecodeOptions(beam=1))]
        )
        output = [target_ids[pieces[index]] for index in greedy.tokens]
        candidates = sorted(allowed - {labels[-1]})
        likeliest = next_log_probs(output)[len(start) - 1 : -1, candidates].argmax(1)
        assert output == [candidates[index] for index in likeliest]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("native", ["0", "1"], ids=["torch", "engine"])
def test_it_gives_transformers_tokens_probabilities_and_greedy_output(build, family, native, monkeypatch):
    folder, built = build(family)
    nmtkit("import", "huggingface", folder, "--out", "ours").ok()
    monkeypatch.setenv("NMTKIT_NATIVE", native)
    assert_matches("ours", built)


@pytest.mark.parametrize("family", ["t5", "flan", "madlad", "nllb", "mbart50", "bart", "marian-separate"])
def test_ctranslate2_translates_an_export_as_we_do(build, family):
    folder, _ = build(family)
    nmtkit("export", "ctranslate2", folder, "--out", "exported").ok()
    tokenizer = Tokenizer.load("exported", langs="de-en")
    target = tokenizer.target_prefix + Tokenizer.load(folder, langs="de-en")._target.pieces[10:14]
    (scored,) = ctranslate2.Translator("exported").score_batch([tokenizer.encode(LINES[0])], [target])
    decoder = decoder_of(Translator.load(folder, langs="de-en", precision="fp32"))
    (ours,) = token_log_probs(decoder, [(decoder.source_subwords.encode(LINES)[0], [10, 11, 12, 13])])
    assert scored.log_probs[-5:] == pytest.approx(ours, abs=1e-3)
    assert tokenizer.decode(target) == decoder.target_subwords.decode([10, 11, 12, 13])


@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (8, 20), (64, 256)])
@pytest.mark.parametrize("causal", [False, True])
def test_the_buckets_are_transformers(buckets, distance, causal):
    from transformers.models.t5.modeling_t5 import T5Attention

    offsets = torch.arange(-distance, distance + 1)
    theirs = T5Attention._relative_position_bucket(offsets, not causal, buckets, distance)
    spec = TransformerSpec(position_buckets=buckets, max_bucket_distance=distance)
    assert spec.buckets(causal=causal) == theirs.tolist()


@pytest.mark.parametrize("family", ["t5", "nllb", "mbart50", "bart"])
def test_the_name_of_a_special_token_stays_text(build, family):
    folder, built = build(family)
    if family == "t5":  # as transformers 5 saves it, with tokenizer.json alone
        folder = Path(shutil.copytree(folder, "saved", ignore=shutil.ignore_patterns("spiece.model")))
        built.tokenizer.save_pretrained(folder)
        (folder / "spiece.model").unlink(missing_ok=True)
    tokenizer = Tokenizer.load(folder, langs="de-en")
    own = tokenizer.encode("a </s> <pad> <s> fra_Latn fr_XX b")[len(tokenizer.encode("")) :]
    assert not {"</s>", "<pad>", "<s>", "fra_Latn", "fr_XX"} & set(own)


def rewrite_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    save_file(change(weights), folder / "model.safetensors")


def test_a_stale_output_matrix_in_a_tied_checkpoint_is_ignored(opus, build):
    rewrite_weights(
        opus, lambda weights: weights | {"lm_head.weight": torch.randn_like(weights["model.shared.weight"])}
    )
    nmtkit("import", "marian", opus, "--out", "ours").ok()
    assert_matches("ours", build("marian")[1])


def test_tokens_that_the_checkpoint_bans_or_forces_are_obeyed(opus):
    def written():
        return [one.tokens for (one,) in Translator.load(opus).hypotheses(LINES)]

    ids = json.loads((opus / "vocab.json").read_text())
    favourites = sorted({piece for tokens in written() for piece in tokens} - {"<unk>"})[:2]
    banned = {"bad_words_ids": [[ids[favourites[0]]]], "suppress_tokens": [ids[favourites[-1]]]}
    edit_json(opus / "generation_config.json", **banned, forced_bos_token_id=ids[">>fra<<"])
    assert not {*favourites, "<pad>"} & {piece for tokens in written() for piece in tokens}
    assert Tokenizer.load(opus).target_prefix == [">>fra<<"]


def test_weights_may_be_in_shards_and_in_half_precision(opus, build):
    weights = {name: weight.bfloat16() for name, weight in load_file(opus / "model.safetensors").items()}
    (opus / "model.safetensors").unlink()
    shards = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file(
            {name: weights[name] for name in weights if shards[name] == shard}, opus / shard, {"format": "pt"}
        )
    index = opus / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    nmtkit("import", "huggingface", opus, "--out", "ours").ok()
    built = build("marian")[1]
    assert_matches(
        "ours", built._replace(model=type(built.model).from_pretrained(opus, dtype=torch.float32).eval())
    )

    edit_json(index, weight_map={"weight": "../elsewhere.safetensors"})
    nmtkit("import", "huggingface", opus, "--out", "ours").refused("in its own folder")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_pickled_weights_are_read_without_running_code(opus, build):
    built = build("marian")[1]
    (opus / "model.safetensors").unlink()
    command = "import", "marian", opus, "--out", "ours"
    nmtkit(*command).refused("model.safetensors or pytorch_model.bin")
    torch.save({"weight": Trap()}, opus / "pytorch_model.bin")
    nmtkit(*command).refused("could run code")
    assert not Path("sprung").exists() and not Path("ours").exists()
    torch.save(built.model.state_dict(), opus / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    nmtkit(*command).ok()
    assert_matches("ours", built)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "t5"}, "'marian'"),
        ("config.json", {"model_type": "gpt2", "is_encoder_decoder": False}, "not an encoder-decoder"),
        ("config.json", {"activation_function": "tanh"}, "activation_function"),
        ("config.json", {"decoder_attention_heads": 4}, "decoder_attention_heads differ"),
        ("config.json", {"encoder_layers": 3}, "lacks the weights"),
        ("config.json", {"decoder_layers": 1}, "more than 1 decoder layers"),
        ("config.json", {"d_model": 32}, "do not fit"),
        ("generation_config.json", {"bad_words_ids": [[9999]]}, "not in its vocabulary"),
        ("vocab.json", {"far": 9999}, "ids beyond"),
        ("vocab.json", {"far": "x"}, "damaged"),
        ("source.spm", None, "not a SentencePiece model"),
        ("model.safetensors", None, "damaged"),
    ],
)
def test_what_cannot_be_imported_is_named(opus, file, change, message):
    if change:
        edit_json(opus / file, **change)
    else:
        (opus / file).write_text("junk")
    nmtkit("import", "marian", opus, "--out", "ours").refused(message)


def test_a_marian_model_fine_tunes_plots_and_joins_an_ensemble(opus, texts):
    nmtkit("import", "marian", opus, "--langs", "deu-GERMANIC", "--out", "ours").ok()
    files = f"data.train={texts}/test", f"data.valid={texts}/valid", "data.source=de", "data.target=en"
    nmtkit("train", "fine-tune", "train.init_from=ours", *files, "train.warmup_steps=1", "--out", "run").ok()
    first, *_, last = metrics("run", "valid_perplexity").values()
    assert last < first
    before, after = (load_file(f"{folder}/model.safetensors")["bias"] for folder in ("ours", "run/model"))
    assert not torch.equal(before, after)
    nmtkit("plot", "attention", LINES[0], "--model", "run", "--target", "The dog.", "--out", "a.json").ok()
    assert "Hund" in json.loads(Path("a.json").read_text())["keys"]


def test_a_marian_line_may_carry_its_own_tag(opus):
    translator = Translator.load(opus)
    sentence = "Der Hund sieht die Katze."
    (whole,) = translator.translate([">>fra<< " + f"{sentence} " * 30])
    assert whole == " ".join(translator.translate([sentence] * 30, langs="de-fr"))
    log = nmtkit("translate", "--model", opus, stdin=">>fra<< a\n>>fr<< b\n").ok().err
    assert "line 2" in log and "no tag" in log


@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_fine_tuning_takes_the_template_of_the_datas_direction(build, family, texts):
    folder, _ = build(family)
    files = f"data.train={texts}/test", f"data.valid={texts}/valid"
    command = (
        "train",
        "fine-tune",
        f"train.init_from={folder}",
        *files,
        "train.warmup_steps=1",
        "--out",
        "run",
    )
    nmtkit(*command).refused("data.source", "offers")
    nmtkit(*command, "data.source=de", "data.target=en").ok()
    first, *_, last = metrics("run", "valid_perplexity").values()
    assert last < first
    assert Tokenizer.load("run").encode("Hund") == Tokenizer.load(folder, langs="de-en").encode("Hund")
    scores = nmtkit(
        "score",
        "--model",
        folder,
        "--langs",
        "de-en",
        "--source",
        texts / "valid.de",
        texts / "valid.en",
        "--json",
    )
    assert json.loads(scores.ok().out)["perplexity"]["score"] == pytest.approx(first, rel=1e-4)
