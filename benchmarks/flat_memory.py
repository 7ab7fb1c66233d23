"""The peak memory of `translate` on a short input and on one ten times as long, of generated sentences."""

import argparse

from common import NMTKIT, WORK, measure

from nmtkit.data.corpora import grammar


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    measure([*NMTKIT, "train", "demo-de-en"])
    sentences = [german for german, _ in grammar.generate(train=200_000)[0]]
    for count in (20_000, 200_000):
        (WORK / "long.de").write_text("".join(f"{line}\n" for line in sentences[:count]), encoding="utf-8")
        command = [*NMTKIT, "translate", "--model", "runs/demo-de-en"]
        run = measure(["sh", "-c", 'exec "$@" < long.de > long.en', "sh", *command])
        written = (WORK / "long.en").read_bytes().count(b"\n")
        print(
            f"{count:,} lines in, {written:,} out: {run.peak_mib:,.0f} MiB, {run.seconds:.0f} s", flush=True
        )


if __name__ == "__main__":
    main()
