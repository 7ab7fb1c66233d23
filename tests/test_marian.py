"""Importing checkpoints that transformers' own Marian classes have built and saved."""

import hashlib
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import sentencepiece
import torch
from helpers import load_module, metrics, nmtkit
from safetensors.torch import load_file

from nmtkit import Tokenizer, Translator
from nmtkit.models.base import Batch
from nmtkit.store.model import LoadedModel

LINES = [">>fra<< Der Hund sieht die Katze.", "Zwei Füchse ☃ ﬁnden 10² Mäuse!", ">>xyz<<Hund", "a"]
VARIANTS = {
    "opus": {},
    "gelu": {"activation_function": "gelu", "scale_embedding": False},
    "separate": {"share_encoder_decoder_embeddings": False},
    "starts-with-the-end": {"decoder_start_token_id": 0},
}


def build(folder, pairs, **settings):
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir()
    sides = []
    for side, name in enumerate(("source", "target")):
        model = io.BytesIO()
        lines = (pair[side] for pair in pairs[0][:300])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=model, vocab_size=80, minloglevel=2
        )
        (folder / f"{name}.spm").write_bytes(model.getvalue())
        sides.append(
            sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(list(range(3, 80)))
        )
    separate = settings.get("share_encoder_decoder_embeddings") is False
    lists = [sides[0], sides[1][:-5]] if separate else [sides[0] + sides[1]]
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json", "target_vocab.json")]
    sizes = []
    for file, pieces in zip(files[2:], lists, strict=False):
        names = dict.fromkeys(["</s>", "<unk>", *["<pad>"] * separate, ">>fra<<", *pieces, "<pad>"])
        Path(file).write_text(json.dumps({piece: index for index, piece in enumerate(names)}))
        sizes.append(len(names))
    tokenizer = MarianTokenizer(
        *files[: 3 + separate], source_lang="de", target_lang="en", separate_vocabs=separate
    )
    config = {
        **{
            f"{stack}_{key}": value
            for stack in ("encoder", "decoder")
            for key, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 24))
        },
        **dict.fromkeys(("pad_token_id", "decoder_start_token_id"), tokenizer.pad_token_id),
        "vocab_size": sizes[0],
        "decoder_vocab_size": sizes[-1],
        "d_model": 16,
        "max_position_embeddings": 128,
        "activation_function": "swish",
        "scale_embedding": True,
    }
    torch.manual_seed(0)
    model = MarianMTModel(MarianConfig(**config | settings)).eval()
    with torch.no_grad():
        for weight in [*(one for one in model.parameters() if one.requires_grad), model.final_logits_bias]:
            weight += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return MarianMTModel.from_pretrained(folder).eval(), MarianTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def opus(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("marian") / "opus"
    return folder, *build(folder, pairs)


@torch.no_grad()
def assert_matches(folder, model, tokenizer):
    loaded = LoadedModel.load(Path(folder))
    module = load_module(folder)
    ours = Tokenizer.load(folder)
    ids = tokenizer.target_encoder if tokenizer.separate_vocabs else tokenizer.encoder
    pieces = loaded.target_subwords.pieces
    known = [index for index, piece in enumerate(pieces) if piece in ids]
    target = "The dog sees two ☃ cats."
    for line, found in zip(LINES, Translator.load(folder).hypotheses(LINES, beam=1), strict=True):
        inputs = tokenizer(line, text_target=target, return_tensors="pt")
        assert [tokenizer.encoder[piece] for piece in [*ours.encode(line), "</s>"]] == inputs["input_ids"][
            0
        ].tolist()
        batch = Batch.of(loaded.source_subwords.encode([line]), loaded.target_subwords.encode([target]))
        assert [ids[pieces[label]] for label in batch.labels] == inputs["labels"][0].tolist()
        log_probs = module.log_probs(module(batch.source, batch.target))[:, known]
        theirs = model(**inputs).logits[0].log_softmax(1)[:, [ids[pieces[index]] for index in known]]
        torch.testing.assert_close(log_probs, theirs, atol=1e-4, rtol=0)

        del inputs["labels"]
        limits = {"min_new_tokens": 1, "max_new_tokens": inputs["input_ids"].shape[1] + 50}
        greedy = model.generate(**inputs, **limits, num_beams=1, bad_words_ids=[[tokenizer.pad_token_id]])[0]
        assert [ids[piece] for piece in found[0].tokens] == greedy[1:-1].tolist()
        assert found[0].text == " ".join(tokenizer.decode(greedy, skip_special_tokens=True).split())


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=list(VARIANTS))
def test_it_gives_transformers_ids_probabilities_and_greedy_output(pairs, settings):
    model, tokenizer = build(Path("theirs"), pairs, **settings)
    assert ">>fra<<" in nmtkit("import", "marian", "theirs", "--out", "ours").ok().err
    shutil.rmtree("theirs")
    assert_matches("ours", model, tokenizer)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_old_weight_files_are_read_without_running_code(opus):
    folder, model, tokenizer = opus
    shutil.copytree(folder, "old", ignore=shutil.ignore_patterns("model.safetensors"))
    command = "import", "marian", "old", "--out", "ours"
    nmtkit(*command).refused("model.safetensors or pytorch_model.bin")
    torch.save({"weight": Trap()}, "old/pytorch_model.bin")
    nmtkit(*command).refused("could run code")
    assert not Path("sprung").exists() and not Path("ours").exists()
    torch.save(model.state_dict(), "old/pytorch_model.bin", _use_new_zipfile_serialization=False)
    nmtkit(*command).ok()
    assert_matches("ours", model, tokenizer)

    halved = {name: weight.half() for name, weight in model.state_dict().items()}
    torch.save(halved, "old/pytorch_model.bin")
    nmtkit(*command).ok()
    assert_matches("ours", type(model).from_pretrained("old", dtype=torch.float32).eval(), tokenizer)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "t5"}, "'marian'"),
        ("config.json", {"activation_function": "tanh"}, "activation_function"),
        ("config.json", {"decoder_attention_heads": 4}, "decoder_attention_heads differ"),
        ("config.json", {"encoder_layers": 3}, "lacks the weights"),
        ("config.json", {"decoder_layers": 1}, "more than 1 decoder layers"),
        ("config.json", {"d_model": 32}, "do not fit"),
        ("vocab.json", {"far": 9999}, "ids beyond"),
        ("source.spm", None, "not a SentencePiece model"),
        ("model.safetensors", None, "damaged"),
    ],
)
def test_what_cannot_be_imported_is_named(opus, file, change, message):
    path = Path(shutil.copytree(opus[0], "bad"), file)
    path.write_text(json.dumps(json.loads(path.read_text()) | change) if change else "junk")
    nmtkit("import", "marian", "bad", "--out", "ours").refused(message)


def test_a_name_is_fetched_from_the_hub(opus, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = opus[0] / self.path.rpartition("/")[2]
            there, ours = path.exists(), self.path.startswith("/us/opus-mt-de-en/")
            self.send_response(200 if there and ours else 404)
            content = path.read_bytes() if there and ours else b""
            headers = {
                "X-Repo-Commit": "a" * 40,
                "ETag": hashlib.sha1(content).hexdigest(),
                "Content-Length": len(content),
            }
            headers |= {} if content else {"X-Error-Code": "EntryNotFound" if ours else "RepoNotFound"}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
        try:
            nmtkit("import", "marian", "us/opus-mt-de-en", "--out", "ours").ok()
            nmtkit("import", "marian", "us/other", "--out", "other").refused("cannot be fetched")
        finally:
            server.shutdown()
    assert_matches("ours", *opus[1:])


def test_it_fine_tunes_plots_and_exports_like_any_other(opus, texts):
    nmtkit("import", "marian", opus[0], "--langs", "deu-GERMANIC", "--out", "ours").ok()
    files = f"data.train={texts}/test", f"data.valid={texts}/valid", "data.source=de", "data.target=en"
    nmtkit("train", "fine-tune", "train.init_from=ours", *files, "train.warmup_steps=1", "--out", "run").ok()
    first, *_, last = metrics("run", "valid_perplexity").values()
    assert last < first
    assert not torch.equal(
        *(load_file(f"{folder}/model.safetensors")["bias"] for folder in ("ours", "run/model"))
    )
    nmtkit("plot", "attention", LINES[0], "--model", "run", "--target", "The dog.", "--out", "a.json").ok()
    assert "Hund" in json.loads(Path("a.json").read_text())["keys"]
    nmtkit("export", "ctranslate2", "run", "--out", "exported").ok()
    assert "CTranslate2" in nmtkit("info", "exported").ok().out
    log = nmtkit("translate", "--model", "ours", "--model", "run", stdin=">>fra<< a\n>>fr<< b\n").ok().err
    assert "line 2 starts with no tag" in log


def test_each_part_of_a_long_line_keeps_its_tag(opus):
    nmtkit("import", "marian", opus[0], "--out", "ours").ok()
    translator, sentence = Translator.load("ours"), "Der Hund sieht die Katze."
    (whole,) = translator.translate([">>fra<< " + f"{sentence} " * 30])
    assert whole == " ".join(translator.translate([f">>fra<< {sentence}"]) * 30)
