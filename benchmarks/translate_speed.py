"""Translation speed: nmtkit and CTranslate2 with t5-small on newstest2014 en-de, alternately, on Linux.

nmtkit runs from a wheel, with no compiler on the path. CTranslate2 runs at the settings that were fastest on
newstest2013. Each row's result is saved when it is done, and the tables show all that have been saved.
"""

import argparse
import gzip
from pathlib import Path

import translate_report as report
from common import WORK, machine, sample
from ctranslate2_tuning import LIBRARIES, best_settings, build_vmap
from sacrebleu import corpus_bleu, get_reference_files, get_source_file
from translate_tools import CTranslate2, Mode, Nmtkit, busy_process, their_model

from nmtkit.system.hardware import core_count

TEST_SET = "wmt14/full"
TUNING_SET = "wmt13"
VMAP_SETS = [f"wmt{year:02}" for year in (8, 9, 10, 11, 12, 15, 16, 17, 18, 19, 20)]


def read(path: Path | str) -> list[str]:
    content = Path(path).read_bytes()
    if str(path).endswith(".gz"):
        content = gzip.decompress(content)
    return content.decode().removesuffix("\n").split("\n")


def sources_of(path: Path | None, *test_sets: str) -> list[str]:
    """The lines of a file or, without one, the English side of sacreBLEU's test sets."""
    paths = [path] if path else [get_source_file(name, "en-de") for name in test_sets]
    return [line for one in paths for line in read(one)]


def references_of(path: Path | None, *test_sets: str) -> list[str]:
    paths = [path] if path else [get_reference_files(name, "en-de")[0] for name in test_sets]
    return [line for one in paths for line in read(one)]


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.sources = sources_of(arguments.source, TEST_SET)
        self.references = references_of(arguments.reference, TEST_SET)
        self.ours = Nmtkit(from_wheel=not arguments.no_wheel)
        self.theirs = CTranslate2()
        if not their_model("int8", vmap=True).exists():
            source, target = arguments.vmap_text
            build_vmap(sources_of(source, *VMAP_SETS), references_of(target, *VMAP_SETS))

    def measure(self, row: str) -> dict:
        if row == report.FIRST_LINE:
            return self._first_line()
        if row in report.BESIDE_A_BUSY_PROCESS:
            return self._beside_a_busy_process(report.BESIDE_A_BUSY_PROCESS[row])
        return self._compare(*report.COMPARISONS[row])

    def tune(self, mode: Mode) -> dict:
        return best_settings(self.theirs, mode, sources_of(self.arguments.tuning_source, TUNING_SET))

    def _sample(self, lines: list[str], mode: Mode) -> list[str]:
        return sample(lines, self.arguments.sentence_lines if mode.singly else self.arguments.lines)

    def _compare(self, our_mode: Mode, their_mode: Mode) -> dict:
        settings = self.tune(their_mode)
        lines = self._sample(self.sources, our_mode)
        references = self._sample(self.references, our_mode)
        self.ours.translate(our_mode, lines[:1])  # a model's first use fills nmtkit's cache
        rounds = [
            [self.ours.translate(our_mode, lines), self.theirs.translate(their_mode, lines, settings)]
            for _ in range(self.arguments.rounds)
        ]
        for pair in rounds:
            for run in pair:
                run["bleu"] = corpus_bleu(run["texts"], [references]).score
        return {"lines": len(lines), "rounds": rounds, "settings": settings}

    def _first_line(self) -> dict:
        """Packing weights slows CTranslate2's start, so it has the library that starts soonest."""

        def theirs(library: dict[str, str]) -> dict:
            return self.theirs.first_line(core_count(), library)

        self.ours.first_line()  # this fills nmtkit's cache
        library = min(LIBRARIES, key=lambda one: min(theirs(one)["seconds"] for _ in range(2)))
        rounds = [[self.ours.first_line(), theirs(library)] for _ in range(2 * self.arguments.rounds + 1)]
        return {"lines": 1, "rounds": rounds, "settings": {"environment": library}}

    def _beside_a_busy_process(self, mode: Mode) -> dict:
        lines = self._sample(self.sources, mode)
        rounds = []
        for _ in range(self.arguments.rounds):
            alone = self.ours.translate(mode, lines)
            with busy_process():
                rounds.append([alone, self.ours.translate(mode, lines)])
        return {"lines": len(lines), "rounds": rounds}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="*", choices=report.ROWS, default=report.ROWS, help="with none, it only installs")
    add("--rounds", type=int, default=3)
    add("--lines", type=int, help="the size of an evenly spread sample. Default: the whole file")
    add("--sentence-lines", type=int, default=200, help="the same, for a sentence at a time")
    add("--source", type=Path, help="newstest2014's English side, in place of a download")
    add("--reference", type=Path, help="its German side")
    add("--tuning-source", type=Path, help="newstest2013's English side, in place of a download")
    add(
        "--vmap-text",
        type=Path,
        nargs=2,
        default=(None, None),
        metavar=("ENGLISH", "GERMAN"),
        help="parallel text to learn the vmap from. Default: WMT's test sets of other years",
    )
    add("--tune-only", action="store_true", help="find CTranslate2's settings for the rows, and stop")
    add("--no-wheel", action="store_true", help="run the nmtkit of this environment, for a quick trial")
    add("--plot", type=Path, default=WORK / "speed.png", help="where to plot BLEU against speed")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    WORK.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(arguments)
    if arguments.tune_only:
        for row, (_, mode) in report.COMPARISONS.items():
            if row in arguments.rows:
                print(row, benchmark.tune(mode), flush=True)
        return
    print(machine(), flush=True)
    for row in arguments.rows:
        print(f"Measuring {row}", flush=True)
        report.save(row, benchmark.measure(row) | {"machine": machine(), "wheel": not arguments.no_wheel})
    report.print_tables()
    report.plot(arguments.plot)


if __name__ == "__main__":
    main()
