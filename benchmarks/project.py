"""Time a translation memory of 500,000 generated pairs, and an update of 100 unchanged files.

python benchmarks/project.py
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nmtkit.text.segment import Segment
from nmtkit.translation.memory import index

PAIRS = 500_000
WORDS = ["".join(random.Random(seed).choices("aeioubdgklmnprst", k=7)) for seed in range(30_000)]


def sentences(count, seed):
    """Their words follow Zipf's law, and every third has a number."""
    rng = random.Random(seed)
    for number in range(count):
        words = [WORDS[int(len(WORDS) ** rng.random()) - 1] for _ in range(rng.randint(4, 20))]
        yield " ".join(["The", *words, *([str(number)] if number % 3 == 0 else [])]) + "."


def timed(title, work, count=1):
    start = time.perf_counter()
    result = work()
    print(f"{title}: {(time.perf_counter() - start) / count * 1000:,.2f} ms")
    return result


def time_memory():
    sources = list(sentences(PAIRS, 0))
    with Path("past.tmx").open("w") as file:
        file.write('<tmx version="1.4"><body>\n')
        for source in sources:
            sides = (f'<tuv xml:lang="{code}"><seg>{source}</seg></tuv>' for code in ("en", "hsb"))
            file.write(f"<tu>{''.join(sides)}</tu>\n")
        file.write("</body></tmx>\n")
    timed("the first use", lambda: index.open_memory("past.tmx", ("en", "hsb")))
    program = (
        "from nmtkit.translation.memory.index import open_memory; open_memory('past.tmx', ('en', 'hsb'))"
    )
    timed(
        "a later use, with Python's start",
        lambda: subprocess.run([sys.executable, "-c", program], check=True),
    )
    memory = index.open_memory("past.tmx", ("en", "hsb"))
    hits, misses = sources[::100], list(sentences(5000, 1))
    assert all(timed("a match", lambda: [memory.translation(Segment(text)) for text in hits], len(hits)))
    timed("no match", lambda: [memory.translation(Segment(text)) for text in misses], len(misses))
    timed("near matches", lambda: list(map(memory.near_matches, misses[:100])), 100)


def time_update():
    """The translations are there already, so the first update only adopts them."""
    for folder in map(Path, ("en", "de")):
        folder.mkdir()
        for number in range(50):
            (folder / f"{number}.json").write_text(json.dumps(dict(enumerate(sentences(100, number)))))
            (folder / f"{number}.md").write_text("\n\n".join(sentences(100, number)))
    command = [sys.executable, "-m", "nmtkit", "translate", "en", "--langs", "en-de", "--out", "{lang}"]
    for title, flag in (("the first update", "--update"), ("the second", "--update"), ("a check", "--check")):
        timed(title, lambda flag=flag: subprocess.run([*command, flag], check=True, capture_output=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["NMTKIT_CACHE"] = str(Path(folder, "cache"))
        time_update()
        time_memory()
