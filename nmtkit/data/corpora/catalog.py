"""The corpora that are known by name: where each is published, and how it is prepared by default."""

from dataclasses import dataclass, replace
from typing import Any

from nmtkit.data.corpora.download import Download
from nmtkit.errors import InputError, suggest


@dataclass(frozen=True)
class Member:
    """One side of a text: a file inside an archive or, with no name, the download itself."""

    download: Download
    name: str | None = None


@dataclass(frozen=True)
class Part:
    """One training, validation or test text of a corpus."""

    name: str
    sides: tuple[Member, Member]
    lines: int


@dataclass(frozen=True)
class Published:
    """The published files of a corpus, by split."""

    train: tuple[Part, ...]
    valid: Part
    test: Part

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.train, self.valid, self.test

    @property
    def downloads(self) -> list[Download]:
        return list(dict.fromkeys(side.download for part in self.parts for side in part.sides))


@dataclass(frozen=True)
class Corpus:
    name: str
    languages: tuple[str, str]
    credit: str
    options: dict[str, Any]
    published: Published | None
    """None for the corpus that our own grammar generates."""
    tokenized: bool = False
    """Its text is lowercased and tokenized as Moses does it, which is how papers score Multi30k."""
    keeps_held_out: bool = False
    """Training pairs that share a held-out sentence stay by default, as they did in the published results."""


_MULTI30K_URL = "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
_MULTI30K_FILES = {
    "train.de.gz": (637044, "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6"),
    "train.en.gz": (568929, "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f"),
    "train.fr.gz": (604242, "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c"),
    "val.de.gz": (24681, "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a"),
    "val.en.gz": (21650, "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28"),
    "val.fr.gz": (23001, "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9"),
    "test_2016_flickr.de.gz": (22890, "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8"),
    "test_2016_flickr.en.gz": (21077, "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9"),
    "test_2016_flickr.fr.gz": (22310, "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90"),
}


def _multi30k(source: str, target: str) -> Corpus:
    def side(file: str) -> Member:
        return Member(Download(f"{_MULTI30K_URL}/{file}", *_MULTI30K_FILES[file]))

    def part(name: str, lines: int) -> Part:
        return Part(name, (side(f"{name}.{source}.gz"), side(f"{name}.{target}.gz")), lines)

    return Corpus(
        f"multi30k-{source}-{target}",
        (source, target),
        "Multi30k is for non-commercial research and education. Cite Elliott et al. (2016; 2017 for French).",
        {"vocab_size": 4000},
        Published((part("train", 29_000),), part("val", 1014), part("test_2016_flickr", 1000)),
    )


_EUROPARL = Download(
    "http://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz",
    657632379,
    "0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
)
_COMMON_CRAWL = Download(
    "http://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz",
    918311367,
    "c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
)
_NEWS_COMMENTARY = Download(
    "http://www.statmt.org/wmt14/training-parallel-nc-v9.tgz",
    80418416,
    "cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485",
)
_UN = Download(
    "http://www.statmt.org/wmt13/training-parallel-un.tgz",
    2365634246,
    "29141b5c1eba149a94f7a59d3b1a834b2e47fe0f8758d68dcd77a3d3f497ee47",
)
_GIGA = Download(
    "http://www.statmt.org/wmt10/training-giga-fren.tar",
    2595102720,
    "3ff8319f6919393520559bfbc7ad6a747ec81b3abc7be9993b338d4b017b4d9a",
)
_DEV = Download(
    "http://data.statmt.org/wmt19/translation-task/dev.tgz",
    38654961,
    "7a7deccf82ebb05ba508dba5eb21356492224e8f630ec4f992132b029b4b25e7",
)
_TEST = Download("https://statmt.org/wmt14/test-full.tgz", None, "a8cd784e006feb32ac6f3d9ec7eb389a", "md5")


def _wmt14(target: str, options: dict[str, Any], *train: tuple[str, Download, str, int]) -> Corpus:
    def part(name: str, archive: Download, member: str, lines: int) -> Part:
        return Part(
            name, (Member(archive, member.format("en")), Member(archive, member.format(target))), lines
        )

    stem = f"test-full/newstest2014-{target}en"
    test_sides = Member(_TEST, f"{stem}-src.en.sgm"), Member(_TEST, f"{stem}-ref.{target}.sgm")
    return Corpus(
        f"wmt14-en-{target}",
        ("en", target),
        "The data is that of the WMT14 translation task, collected by its organisers.",
        options,
        Published(
            tuple(part(*row) for row in train),
            part("newstest2013", _DEV, "dev/newstest2013.{}", 3000),
            Part("newstest2014", test_sides, 3003),
        ),
        keeps_held_out=True,
    )


_SORBIAN_URL = "https://raw.githubusercontent.com/mariondimarco/WMT22_UnsupVeryLowResMT_Data/main"
_SORBIAN_TRAIN = (
    Download(
        f"{_SORBIAN_URL}/train.hsb-de.de.gz",
        1988745,
        "46c4fe2a1578af13c260f2617307ad398a18731bba46f880a4a0b4f6502859e4",
    ),
    Download(
        f"{_SORBIAN_URL}/train.hsb-de.hsb.gz",
        1908363,
        "bb40fcd8727dae78fb09ec4b1138f6928967639d8144be723c57eddb2e5f32ff",
    ),
)
_SORBIAN_HELD_OUT = Download(f"{_SORBIAN_URL}/devtest.tar.gz", None, None)


def _sorbian() -> Corpus:
    def held_out(name: str) -> Part:
        german, sorbian = (
            Member(_SORBIAN_HELD_OUT, f"devtest/{name}.hsb-de.{code}") for code in ("de", "hsb")
        )
        return Part(name, (german, sorbian), 2000)

    german, sorbian = map(Member, _SORBIAN_TRAIN)
    return Corpus(
        "wmt20-de-hsb",
        ("de", "hsb"),
        "The text is from the Sorbian Institute and the Witaj Language Centre. Cite Fraser (2020).",
        {"vocab_size": 6000},
        Published((Part("train", (german, sorbian), 60_000),), held_out("devel"), held_out("devel_test")),
    )


CORPORA = {
    corpus.name: corpus
    for corpus in (
        Corpus(
            "demo-de-en",
            ("de", "en"),
            "This text is generated by a small grammar.",
            {"vocab_size": 800},
            None,
        ),
        _multi30k("de", "en"),
        _multi30k("en", "de"),
        _multi30k("en", "fr"),
        replace(
            _multi30k("en", "de"), name="multi30k-en-de-tok", options={"vocab_size": 6000}, tokenized=True
        ),
        _sorbian(),
        _wmt14(
            "de",
            {"subwords": "subword-nmt", "vocab_size": 37_000},
            ("europarl", _EUROPARL, "training/europarl-v7.de-en.{}", 1_920_209),
            ("commoncrawl", _COMMON_CRAWL, "commoncrawl.de-en.{}", 2_399_123),
            ("news-commentary", _NEWS_COMMENTARY, "training/news-commentary-v9.de-en.{}", 201_288),
        ),
        _wmt14(
            "fr",
            # The Transformer paper used all 4.5M German pairs, but only 36M of the 40.8M French ones.
            {"subwords": "wordpiece", "vocab_size": 32_000, "max_ratio": 1.5},
            ("europarl", _EUROPARL, "training/europarl-v7.fr-en.{}", 2_007_723),
            ("commoncrawl", _COMMON_CRAWL, "commoncrawl.fr-en.{}", 3_244_152),
            ("news-commentary", _NEWS_COMMENTARY, "training/news-commentary-v9.fr-en.{}", 183_251),
            ("un", _UN, "un/undoc.2000.fr-en.{}", 12_886_831),
            ("giga-fren", _GIGA, "giga-fren.release2.fixed.{}.gz", 22_520_376),
        ),
    )
}


def find_corpus(name: str) -> Corpus:
    if name not in CORPORA:
        raise InputError(f"There is no corpus named {name!r}. {suggest(name, CORPORA)}")
    return CORPORA[name]
