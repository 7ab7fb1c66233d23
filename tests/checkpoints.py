"""Tiny checkpoints of each published family, built and saved by transformers' own classes."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece
import torch
from safetensors.torch import load_file, save_file

BART_SIZES = {
    "d_model": 16,
    "max_position_embeddings": 128,
    **{
        f"{stack}_{key}": value
        for stack in ("encoder", "decoder")
        for key, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 24))
    },
}
T5_SIZES = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_layers": 2, "num_decoder_layers": 3, "num_heads": 2}
T5_TASKS = {f"translation_de_to_{code}": {"prefix": f"translate to {code}: "} for code in ("en", "fr")}


class Built(NamedTuple):
    """A checkpoint as transformers reads it, and what it is told for German to English."""

    model: Any
    tokenizer: Any
    prefix: str = ""
    forced: int | None = None
    """The token that the output has to start with."""


def train_sentencepiece(path, lines, **settings):
    """Returns its pieces."""
    model = io.BytesIO()
    settings = {"vocab_size": 80, "minloglevel": 2} | settings
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **settings)
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return processor.id_to_piece(list(range(len(processor))))


def save_random(folder, model_class, config):
    """Returns the model as transformers reads it back."""
    torch.manual_seed(0)
    model = model_class(config).eval()
    with torch.no_grad():
        for weight in [one for one in model.parameters() if one.requires_grad]:
            weight += 0.3 * torch.randn_like(weight)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_(std=0.3)
    model.save_pretrained(folder)
    return model_class.from_pretrained(folder).eval()


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def both_sides(pairs):
    return [line for pair in pairs[0][:300] for line in pair]


def marian(folder, pairs, **settings):
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    sides = [
        train_sentencepiece(folder / f"{name}.spm", [pair[side] for pair in pairs[0][:300]])[3:]
        for side, name in enumerate(("source", "target"))
    ]
    separate = settings.get("share_encoder_decoder_embeddings") is False
    lists = [sides[0], sides[1][:-5]] if separate else [sides[0] + sides[1]]
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json", "target_vocab.json")]
    sizes = []
    for file, pieces in zip(files[2:], lists, strict=False):
        early_padding = ["<pad>"] if separate else []
        names = dict.fromkeys(["</s>", "<unk>", *early_padding, ">>fra<<", ">>eng<<", *pieces, "<pad>"])
        Path(file).write_text(json.dumps({piece: index for index, piece in enumerate(names)}))
        sizes.append(len(names))
    used = files if separate else files[:3]
    tokenizer = MarianTokenizer(*used, source_lang="de", target_lang="en", separate_vocabs=separate)
    tokenizer.save_pretrained(folder)
    config = {
        **BART_SIZES,
        **dict.fromkeys(("pad_token_id", "decoder_start_token_id"), tokenizer.pad_token_id),
        "vocab_size": sizes[0],
        "decoder_vocab_size": sizes[-1],
        "activation_function": "swish",
        "scale_embedding": True,
    }
    model = save_random(folder, MarianMTModel, MarianConfig(**config | settings))
    return Built(model, MarianTokenizer.from_pretrained(folder), prefix=">>eng<< ")


def t5(folder, pairs, *, tags=(), multilingual=False, own_output=False, **settings):
    import transformers as hf

    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    lines = [*both_sides(pairs), *["translate to en fr:"] * 5]
    train_sentencepiece(folder / "spiece.model", lines, user_defined_symbols=list(tags), **ids)
    tokenizer = hf.T5Tokenizer.from_pretrained(folder, extra_ids=0)
    config_class = hf.MT5Config if multilingual else hf.T5Config
    config = config_class(
        **T5_SIZES, vocab_size=88, decoder_start_token_id=0, task_specific_params=T5_TASKS, **settings
    )
    model_class = hf.MT5ForConditionalGeneration if multilingual else hf.T5ForConditionalGeneration
    model = save_random(folder, model_class, config)
    if own_output:
        weights = load_file(folder / "model.safetensors")
        weights["lm_head.weight"] = torch.randn(88, 16)
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        model = model_class.from_pretrained(folder).eval()
    return Built(model, tokenizer, prefix="<2en> " if tags else "translate to en: ")


def m2m100(folder, pairs):
    from transformers import M2M100Config, M2M100ForConditionalGeneration, M2M100Tokenizer

    pieces = train_sentencepiece(folder / "sentencepiece.bpe.model", both_sides(pairs), model_type="bpe")
    names = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces[3:])]
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(names)}))
    files = str(folder / "vocab.json"), str(folder / "sentencepiece.bpe.model")
    tokenizer = M2M100Tokenizer(*files, src_lang="de", tgt_lang="en")
    list_languages(folder, tokenizer.lang_token_to_id)
    config = M2M100Config(**BART_SIZES, vocab_size=len(names) + 108)
    return Built(
        save_random(folder, M2M100ForConditionalGeneration, config),
        tokenizer,
        forced=tokenizer.get_lang_id("en"),
    )


def list_languages(folder, tokens):
    """As the published checkpoints that have no tokenizer.json do."""
    (folder / "special_tokens_map.json").write_text(json.dumps({"additional_special_tokens": list(tokens)}))


def nllb(folder, pairs):
    from transformers import M2M100Config, M2M100ForConditionalGeneration, NllbTokenizer

    ids, merges = train_bpe(pairs, byte_level=False)
    tokenizer = NllbTokenizer(vocab=ids, merges=merges, src_lang="deu_Latn", tgt_lang="eng_Latn")
    tokenizer.save_pretrained(folder)
    model = save_random(
        folder, M2M100ForConditionalGeneration, M2M100Config(**BART_SIZES, vocab_size=len(tokenizer) + 2)
    )
    return Built(model, tokenizer, forced=tokenizer.convert_tokens_to_ids("eng_Latn"))


def mbart50(folder, pairs):
    from transformers import MBart50Tokenizer, MBartConfig, MBartForConditionalGeneration
    from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES

    train_sentencepiece(folder / "sentencepiece.bpe.model", both_sides(pairs))
    tokenizer = MBart50Tokenizer.from_pretrained(folder, src_lang="de_DE", tgt_lang="en_XX")
    list_languages(folder, FAIRSEQ_LANGUAGE_CODES)
    config = MBartConfig(
        **BART_SIZES, vocab_size=len(tokenizer), decoder_start_token_id=2, scale_embedding=True
    )
    model = save_random(folder, MBartForConditionalGeneration, config)
    return Built(model, tokenizer, forced=tokenizer.convert_tokens_to_ids("en_XX"))


def train_bpe(pairs, *, byte_level):
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False) if byte_level else pre_tokenizers.Metaspace()
    alphabet = pre_tokenizers.ByteLevel.alphabet() if byte_level else []
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 90, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(both_sides(pairs), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


def bart(folder, pairs, *, old_files=False):
    from transformers import BartConfig, BartForConditionalGeneration, BartTokenizer

    ids, merges = train_bpe(pairs, byte_level=True)
    tokenizer = BartTokenizer(vocab=ids, merges=merges)
    if old_files:
        (folder / "vocab.json").write_text(json.dumps(ids))
        (folder / "merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    else:
        tokenizer.save_pretrained(folder)
    model = save_random(folder, BartForConditionalGeneration, BartConfig(**BART_SIZES, vocab_size=len(ids)))
    return Built(model, tokenizer, forced=0)
