"""The named corpora, from the real files of Multi30k and from small imitations of WMT's archives."""

import gzip
import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from helpers import ROOT, SHARED, manifest, needs_real_data, nmtkit


def write_archive(name, members):
    Path("mirror").mkdir(exist_ok=True)
    with tarfile.open(Path("mirror", name), "w:gz" if name.endswith("gz") else "w") as tar:
        for member, content in {"../escaped": b"never unpacked", **members}.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def write_wmt_mirror(other, train, valid, test):
    """Each of `train` (a list of parts), `valid` and `test` is a file's content by language."""

    def members(pattern, text, pack=bytes):
        return {pattern.format(language): pack(content) for language, content in text.items()}

    pair = f"{other}-en"
    write_archive("training-parallel-europarl-v7.tgz", members(f"training/europarl-v7.{pair}.{{}}", train[0]))
    write_archive("training-parallel-commoncrawl.tgz", members(f"./commoncrawl.{pair}.{{}}", train[1]))
    write_archive(
        "training-parallel-nc-v9.tgz", members(f"training/news-commentary-v9.{pair}.{{}}", train[2])
    )
    if other == "fr":
        write_archive("training-parallel-un.tgz", members("un/undoc.2000.fr-en.{}", train[3]))
        write_archive(
            "training-giga-fren.tar", members("giga-fren.release2.fixed.{}.gz", train[4], gzip.compress)
        )
    write_archive("dev.tgz", members("dev/newstest2013.{}", valid))
    stem = f"test-full/newstest2014-{other}en"
    write_archive("test-full.tgz", {f"{stem}-src.en.sgm": test["en"], f"{stem}-ref.{other}.sgm": test[other]})


@pytest.fixture
def write_fake_mirror(pairs):
    def write(other):
        def text(held, line="{}\n"):
            return {
                code: "".join(line.format(pair[side]) for pair in held).encode()
                for side, code in enumerate((other, "en"))
            }

        test = text([*pairs[2], ("A & B", "A &amp; B")], '<p>\n<seg id="1">{}</seg>\n')
        write_wmt_mirror(other, [text(pairs[0][part::5]) for part in range(5)], text(pairs[1]), test)

    return write


@pytest.mark.parametrize(("other", "kind", "parts"), [("de", "subword-nmt", 3), ("fr", "wordpiece", 5)])
def test_wmt14_prepares_and_its_recipe_trains_the_other_way(write_fake_mirror, pairs, other, kind, parts):
    write_fake_mirror(other)
    name = f"wmt14-en-{other}"
    nmtkit("prepare", name, "--mirror", "mirror").refused("checksum", "--no-checksum")
    nmtkit("prepare", name, "--mirror", "mirror", "--no-checksum").ok()
    written = manifest(f"data/{name}")
    assert written["subwords"]["kind"] == kind
    assert [corpus["read"] for corpus in written["corpora"]] == [300] * parts
    assert Path(f"data/{name}/test.en").read_text().splitlines() == [*(pair[1] for pair in pairs[2]), "A & B"]
    assert not list(Path().rglob("escaped"))

    small = (
        "model.d_model=16",
        "model.d_ff=16",
        "train.max_steps=1",
        "train.batch_tokens=200",
        "train.valid_beam=1",
    )
    result = nmtkit("train", f"{name}-base", *small, f"data.source={other}", "data.target=en").ok()
    assert f"from {other} to en" in result.err
    assert nmtkit("translate", stdin="Der Hund (alt) sieht uns.\n").ok().out.count("\n") == 1


def test_make_paper_runs_from_a_mirror_to_a_score_and_resumes(write_fake_mirror):
    write_fake_mirror("de")
    small = "model.d_model=16 model.heads=2 model.d_ff=16 model.encoder_layers=1 model.decoder_layers=1"
    short = "train.batch_tokens=200 train.save_every=2 train.average_last=2 search.max_extra_tokens=2"

    def make(steps):
        variables = {
            "VENV": sys.prefix,
            "PREPARE": "--mirror mirror --no-checksum",
            "TRAIN": f"{small} {short} train.max_steps={steps}",
        }
        command = ["make", "--file", ROOT / "Makefile", "--old-file", f"{sys.prefix}/installed", "paper"]
        result = subprocess.run([*command, *map("=".join, variables.items())], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result

    make(2)
    shutil.rmtree("mirror")
    result = make(4)
    assert "Resuming from step 2" in result.stderr and "the average of steps 2, 4" in result.stderr
    assert "BLEU" in result.stdout and "28.4" in result.stdout
    assert Path("runs/wmt14-en-de-big/newstest2014.de").read_text().count("\n") == 13


@needs_real_data
@pytest.mark.parametrize("other", ["de", "fr"])
def test_wmt14_prepares_from_real_text(other):
    def text(prefix):
        return {
            code: gzip.decompress((SHARED / f"{prefix}.{code}.gz").read_bytes()) for code in ("en", other)
        }

    if other == "de":
        train = [text("multi30k/val"), text("multi30k/val"), text("en-de/news-commentary")]
    else:
        train = [text("en-fr/news"), *[text("multi30k/val")] * 4]
    sgm = {
        code: SHARED / f"wmt/sgm/newstest2014-{other}en-{side}.{code}.sgm.gz"
        for side, code in (("src", "en"), ("ref", other))
    }
    test = {code: gzip.decompress(path.read_bytes()) for code, path in sgm.items()}
    write_wmt_mirror(other, train, text(f"wmt/newstest2013.en-{other}"), test)
    nmtkit(
        "prepare",
        f"wmt14-en-{other}",
        "--mirror",
        "mirror",
        "--no-checksum",
        "--vocab-size",
        1000,
        "--out",
        "out",
    ).ok()

    written = manifest("out")
    assert [corpus["read"] for corpus in written["corpora"]] == [part["en"].count(b"\n") for part in train]
    assert (written["pairs"]["valid"]["kept"], written["pairs"]["test"]["kept"]) == (3000, 3003)
    for code, plain in text(f"wmt/newstest2014.en-{other}").items():
        assert Path(f"out/test.{code}").read_text().split() == plain.decode().split()


@needs_real_data
@pytest.mark.parametrize("name", ["multi30k-de-en", "multi30k-en-de", "multi30k-en-fr"])
def test_multi30k_prepares_from_a_mirror_with_its_checksums(name, monkeypatch):
    monkeypatch.setenv("NMTKIT_MIRROR", str(SHARED / "multi30k"))
    nmtkit("prepare", name).ok()
    assert [split["read"] for split in manifest(f"data/{name}")["pairs"].values()] == [29_000, 1014, 1000]


@needs_real_data
def test_tokenized_multi30k_is_the_text_that_papers_score_on(monkeypatch):
    monkeypatch.setenv("NMTKIT_MIRROR", str(SHARED / "multi30k"))
    nmtkit("prepare", "multi30k-en-de-tok", "--rows", 1000).ok()
    (folder,) = Path("data").glob("multi30k-en-de-tok*/")
    for ours, theirs in (("valid", "val"), ("test", "test_2016_flickr")):
        for language in ("en", "de"):
            published = SHARED / "multi30k" / "tokenized" / f"{theirs}.lc.norm.tok.{language}.gz"
            assert (folder / f"{ours}.{language}").read_bytes() == gzip.decompress(published.read_bytes())


def test_a_faulty_mirror_is_described(write_fake_mirror):
    command = "prepare", "wmt14-en-de", "--mirror", "mirror", "--no-checksum"
    nmtkit(*command).refused("lacks", "dev.tgz", "test-full.tgz", "training-parallel-nc-v9.tgz")
    write_fake_mirror("de")
    write_archive("training-parallel-nc-v9.tgz", {})
    nmtkit(*command).refused("lacks", "training/news-commentary-v9.de-en.de")
    Path("mirror/dev.tgz").write_bytes(Path("mirror/dev.tgz").read_bytes()[:200])
    nmtkit(*command).refused("dev.tgz is not a whole tar archive")
    assert not Path("data/wmt14-en-de").exists()


def test_a_dry_run_lists_downloads_and_writes_nothing():
    out = nmtkit("prepare", "wmt14-en-de", "--dry-run").ok().out
    assert out.count("to fetch") == 5 and "downloads: 1,695 MB" in out
    assert not list(Path().iterdir())


def test_other_options_get_a_folder_of_their_own():
    nmtkit("prepare", "demo-de-en", "--vocab-size", 400).ok()
    (folder,) = Path("data").iterdir()
    assert folder.name.startswith("demo-de-en-")
    folder.rename("data/demo-de-en")
    nmtkit("train", "demo-de-en").refused("other options", "data.path=data/demo-de-en")
