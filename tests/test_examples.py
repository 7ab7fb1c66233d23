"""The examples in the user docs run, in the order in which each page gives them.

They run on generated text, and a training takes two steps. A `console` block, and a Python block that ends in
a comment, have to give the output that they show.
"""

import ast
import contextlib
import dataclasses
import gzip
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import docx
import openpyxl
import pytest
from helpers import ROOT, nmtkit, write_pairs
from scripted_llm import running_llm
from servers import serving

from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.metrics import registry

T5 = "google-t5/t5-small"
LLM = "http://127.0.0.1:8080/v1"
NOT_RUN = {
    "cluster.md": "test_cluster.py and test_workers.py start workers in each of these ways",
    "paper.md": "test_corpora.py prepares WMT14 from mock archives",
    "fairseq.md": "test_fairseq.py builds a checkpoint and a data-bin folder, and runs its commands",
    "design.md": "test_contract.py runs its architecture",
    "results.md": "its commands take hours",
    "speed.md": "its commands are benchmarks",
}
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if page.name not in NOT_RUN and re.search("```(sh|console|python)", page.read_text())
]
TWO_STEPS = ["train.minutes=null", "train.max_steps=2", "train.batch_tokens=200", "train.save_every=1"]
TINY_MODEL = ["model.decoder_layers=1", "model.d_ff=16"]
LANGUAGES = {"de": 0, "en": 1, "es": 0, "gn": 1, "fr": 0}
"""The side of the generated pairs that stands for each."""
TREE = "(S (NP (DT the) (NN {})) (VP (VBZ sleeps)))\n"


@pytest.fixture(scope="session")
def english_to_german(data):
    overrides = [
        "data.corpus=null",
        f"data.path={data}",
        "data.source=en",
        "data.target=de",
        "model.d_model=48",
        "model.d_ff=96",
    ]
    overrides += ["train.max_steps=150", "train.batch_tokens=512", "train.valid_every=150"]
    nmtkit("train", "demo-de-en", *overrides, "--out", data.parent / "english-to-german").ok()
    return data.parent / "english-to-german"


def write_texts(pairs):
    train, valid, test = pairs
    Path("koran").mkdir()
    prefixes = dict.fromkeys(("europarl", "real", "synthetic", "corpus", "captions", "news"), train[:150])
    prefixes |= dict.fromkeys(("PATH", "koran/train"), train[:150])
    prefixes |= dict.fromkeys(("dev", "koran/dev"), valid)
    prefixes |= dict.fromkeys(("test", "input", "reference", "output", "baseline", "ref-a", "ref-b"), test)
    for prefix, rows in prefixes.items():
        for language, side in LANGUAGES.items():
            write_pairs(prefix, [row[side:] for row in rows], [language])
    Path("monolingual.en").write_text("".join(f"{english}\n" for _, english in train[150:300]))
    Path("captions.fr").write_text(Path("captions.de").read_text().swapcase())
    Path("corpus.en.gz").write_bytes(gzip.compress(Path("input.en").read_bytes()))
    table = "".join(f"{german}\t{english}\n" for german, english in train[150:300])
    Path("extra.tsv").write_text(table)
    Path("extra.tsv.gz").write_bytes(gzip.compress(table.encode()))
    Path("crawl.tsv").write_text("".join(f"{english}\t{german}\n" for german, english in train[:300]))
    Path("reviews.csv").write_text("Text\n" + "".join(f'"{english}"\n' for _, english in train[:300]))
    workbook = openpyxl.Workbook()
    for pair in train[:300]:
        workbook.active.append(pair)
    workbook.save("corpus.xlsx")


def write_other_files():
    Path("talk.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nThe dog sleeps.\n")
    Path("messages.po").write_text('msgid "The dog sleeps."\nmsgstr ""\n')
    Path("locales/en").mkdir(parents=True)
    Path("locales/en/app.json").write_text('{"a": "The dog sleeps."}')
    sides = '<tuv xml:lang="en"><seg>Dog</seg></tuv><tuv xml:lang="de"><seg>Hund</seg></tuv>'
    Path("past.tmx").write_text(f"<tmx><body><tu>{sides}</tu></body></tmx>")
    document = docx.Document()
    document.add_paragraph("The dog sleeps.")
    document.save("guide.docx")
    Path("glove.6B.300d.txt.gz").write_bytes(gzip.compress(b"dog" + b" 0.1" * 300 + b"\n"))
    Path("treebank/train").mkdir(parents=True)
    for name, nouns in (("train/1", "dog cat fox cook"), ("dev", "king"), ("test", "bird")):
        Path(f"treebank/{name}.mrg").write_text("".join(map(TREE.format, nouns.split())))
    small = "model: {d_model: 16, heads: 2, encoder_layers: 1}\nsearch: {max_extra_tokens: 2}\n"
    Path("parser.yaml").write_text("data: {path: data/trees}\n" + small.partition("\n")[0])
    Path("my.yaml").write_text("data: {train: real, valid: dev, source: de, target: en}\n" + small)


@dataclasses.dataclass
class Shell:
    """Runs nmtkit in this process, which spares importing torch for each command."""

    trained: Path
    servers: contextlib.ExitStack
    server_url: str | None = None
    commands: int = 0

    def run_line(self, line):
        output = ""
        for command in line.split(" | "):
            words = shlex.split(command, comments=True)
            if words[0] != "nmtkit":
                output = subprocess.run(
                    command, shell=True, capture_output=True, text=True, check=True
                ).stdout
                continue
            source, words = take_option(words, "<")
            target, words = take_option(words, ">")
            output = self.run_nmtkit(words[1:], Path(source).read_text() if source else output)
            if target:
                Path(target).write_text(output)
        return output

    def run_nmtkit(self, words, stdin):
        self.commands += 1
        if words[0] == "serve":
            model, options = take_option(words[1:], "--model")
            self.server_url = self.servers.enter_context(serving(Path(model).absolute(), *options)).url
            return ""
        if words[0] == "train":
            is_adapting = any(word.startswith("train.init_from") for word in words)
            words = [*words, *TWO_STEPS, *([] if is_adapting else TINY_MODEL)]
        elif words[0] == "distill":
            words = [*words, "--minutes", "0.05"]
        else:
            self.provide_runs(" ".join(take_option(words, "--out")[1]))
        return nmtkit(*words, stdin=stdin).ok().out

    def provide_runs(self, text):
        """A run that the page does not train itself is a copy of a trained one."""
        for run in re.findall(r"runs/[\w-]+", text):
            if not Path(run).exists():
                shutil.copytree(self.trained, run)

    def run_python(self, code):
        self.commands += 1
        self.provide_runs(code)
        code = code.replace("http://127.0.0.1:5000", str(self.server_url))
        *statements, last = ast.parse(code).body
        names = {}
        if shown := re.search(r"^# (.*)\n\Z", code, re.MULTILINE):
            exec(compile(ast.Module(statements, []), "example", "exec"), names)
            assert eval(ast.unparse(last), names) == ast.literal_eval(shown[1])
        else:
            exec(code, names)


def take_option(words, name):
    """The word that follows `name`, and the other words."""
    if name not in words:
        return None, words
    index = words.index(name)
    return words[index + 1], words[:index] + words[index + 2 :]


def runnable_lines(block):
    """The lines that use nmtkit or make its input. A loop's variables take their first values."""
    block = block.replace("\\\n", " ")
    for name, first in re.findall(r"for (\w+) in (\w+)", block):
        block = block.replace(f"${name}", first)
    for line in map(str.strip, block.splitlines()):
        needs_a_download = "wmt14" in line and "--dry-run" not in line
        needs_a_long_run = "step-{" in line or "--last 5" in line
        if re.match(r"(echo|printf|nmtkit \w)", line) and not (needs_a_download or needs_a_long_run):
            yield line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, pairs, trained, english_to_german, request, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)
    shows_output = any(kind == "console" or "\n# '" in block for kind, block in blocks)
    published = request.getfixturevalue("t5_small") if shows_output else english_to_german / "model"
    Path(T5).parent.mkdir()
    Path(T5).symlink_to(published)
    write_texts(pairs)
    write_other_files()
    monkeypatch.setitem(
        CORPORA, "multi30k-de-en", dataclasses.replace(CORPORA["demo-de-en"], name="multi30k-de-en")
    )
    monkeypatch.setattr("nmtkit.data.corpora.grammar.generate", lambda: pairs)
    tiny = ROOT / "tests/metrics/recorded"
    shutil.copytree(tiny / "encoder", "encoder")
    monkeypatch.setattr("nmtkit.metrics.comet.WITH_REFERENCES", str(tiny / "comet"))
    for metric in ("BertScore", "Similarity"):
        monkeypatch.setattr(f"nmtkit.metrics.matching.{metric}.default_model", "encoder")
    request.addfinalizer(registry._neural_metric.cache_clear)
    if page.name == "real-text.md":
        monkeypatch.setenv("NMTKIT_MODEL", T5)
    if page.name == "published-models.md":  # `import` needs the checkpoint, and not its conversion
        blocks = [(kind, block) for kind, block in blocks if "nmtkit import" not in block]
    if page.name == "language-model.md":
        Path("lm.yaml").write_text(dict(blocks)["yaml"])

    with contextlib.ExitStack() as servers:
        if LLM in page.read_text():
            llm = servers.enter_context(running_llm())
            blocks = [(kind, block.replace(LLM, llm.url)) for kind, block in blocks]
        shell = Shell(trained, servers)
        for kind, block in blocks:
            if kind == "sh":
                for line in runnable_lines(block):
                    shell.run_line(line.replace("runs/*", " ".join(map(str, Path("runs").glob("*")))))
            elif kind == "console":
                command, shown = block.split("\n", 1)
                assert shell.run_line(command.removeprefix("$ ")) == shown
            elif kind == "python" and "jiwer" not in block:
                shell.run_python(block)
    assert shell.commands
