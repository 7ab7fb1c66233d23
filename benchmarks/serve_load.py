"""Load on `nmtkit serve`: its rate, its latency beside a document, and its memory over many requests.

    python benchmarks/serve_load.py newstest2013.en [rate] [latency] [memory] [--fast]

The text is English, one sentence a line. The clients run on the same cores as the server.
"""

import argparse
import collections
import contextlib
import http.client
import json
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import NMTKIT, machine, sample

from nmtkit import Translator
from nmtkit.formats.lines import read_blocks

CLIENTS = 32
JSON = {"Content-Type": "application/json"}
MALFORMED = [
    b'{"q": "cut off',
    b"[" * 5000,
    b'{"q": "\\ud800", "source": "en", "target": "de"}',
    b'{"q": {"a": 1}, "source": "en", "target": "de"}',
    b'{"q": "Hello.", "source": "en", "target": "xx"}',
    b"\xff\xfe\x00",
]


def request_for(text: str) -> bytes:
    return json.dumps({"q": text, "source": "en", "target": "de"}).encode()


class Client:
    """Each thread keeps one connection open."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._local = threading.local()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)

    def call(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        if not hasattr(self._local, "connection"):
            self._local.connection = self.connect()
        self._local.connection.request(method, path, body, JSON)
        response = self._local.connection.getresponse()
        return response.status, response.read()

    def translate(self, text: str) -> str:
        status, body = self.call("POST", "/translate", request_for(text))
        assert status == 200, body
        return json.loads(body)["translatedText"]

    def translate_as_deepl(self, text: str) -> str:
        request = {"text": [text], "source_lang": "EN", "target_lang": "DE"}
        status, body = self.call("POST", "/v2/translate", json.dumps(request).encode())
        assert status == 200, body
        return json.loads(body)["translations"][0]["text"]

    def metric(self, name: str) -> float:
        text = self.call("GET", "/metrics")[1].decode()
        return float(re.findall(rf"^{re.escape(name)} (\S+)$", text, re.MULTILINE)[0])


@contextlib.contextmanager
def serving(options: argparse.Namespace) -> Iterator[Client]:
    speed = ["--fast"] if options.fast else ["--precision", "int8"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*NMTKIT, "serve", "--model", options.model, "--port", "0", "--data-dir", folder, *speed]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                address = next(line for line in process.stderr if line.startswith("Listening"))
                client = Client(int(address.rpartition(":")[2]))
                client.translate("This warms the model up.")
                yield client
            finally:
                process.kill()
                print(process.stderr.read(), end="")


def timed(work: Callable[[], list[str]]) -> tuple[float, list[str]]:
    start = time.monotonic()
    result = work()
    return time.monotonic() - start, result


def rate(client: Client, lines: list[str], options: argparse.Namespace) -> None:
    """The whole file goes through a model that is already loaded, so its start-up does not count."""
    lines = sample(lines, options.lines)
    translator = Translator.load(options.model, langs="en-de", precision="int8", fast=options.fast)
    translator.translate(["This warms the model up."])
    for _ in range(options.rounds):
        file_seconds, expected = timed(lambda: translator.translate(lines))
        with ThreadPoolExecutor(CLIENTS) as pool:
            seconds, answers = timed(lambda: list(pool.map(client.translate, lines)))
        equal = sum(map(str.__eq__, answers, expected))
        print(
            f"whole file {len(lines) / file_seconds:.1f} lines/s, "
            f"{CLIENTS} clients {len(lines) / seconds:.1f}: {file_seconds / seconds:.0%}. "
            f"{equal} of {len(lines)} are equal"
        )


def latency(client: Client, lines: list[str], options: argparse.Namespace) -> None:
    def measure(title: str, pause: float) -> None:
        times = []
        for line in sample(lines, 40):
            time.sleep(pause)
            times.append(timed(lambda line=line: [client.translate(line)])[0])
        within = sum(one < 1 for one in times)
        print(
            f"{title}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s, {within}/40 in 1 s"
        )

    measure("idle", 0)
    # The numbers make the lines distinct, since a document's repeated lines are translated once.
    text = "".join(f"({number // len(lines)}) {lines[number % len(lines)]}\n" for number in range(10_000))
    form = (
        '--edge\r\nContent-Disposition: form-data; name="file"; filename="long.txt"\r\n\r\n'
        f"{text}\r\n--edge--\r\n"
    )
    with contextlib.closing(client.connect()) as upload:
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        upload.request("POST", "/translate_file?source=en&target=de", form.encode(), headers)
        measure("beside a document of 10,000 sentences", 0.25)
        assert client.metric('nmtkit_queued{queue="documents"}') == 1


def memory(client: Client, lines: list[str], options: argparse.Namespace) -> None:
    """Of ten requests, three go to each API, two are malformed, and two are abandoned.

    Each text has a number of its own, which the model copies. So an answer shows whose it is.
    """
    without_number = {}

    def send(number: int) -> str:
        code = str(10_000 + number)
        text = f"Room {code}"
        kind = number % 10
        if kind < 6:
            answer = client.translate(text) if kind < 3 else client.translate_as_deepl(text)
            if code not in answer:
                without_number[text] = answer
            return "answered"
        if kind < 8:
            status, _ = client.call("POST", "/translate", MALFORMED[(number // 10 + kind) % len(MALFORMED)])
            return f"malformed, with status {status}"
        body = request_for(text)
        with contextlib.closing(client.connect()) as connection:
            headers = {**JSON, "Content-Length": str(len(body))}
            connection.request("POST", "/translate", body if kind == 8 else body[:10], headers)
            time.sleep(0.05)
        return "abandoned after the body" if kind == 8 else "abandoned during the body"

    outcomes: collections.Counter[str] = collections.Counter()
    step = options.requests // 10
    start = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        for first in range(0, options.requests, step):
            outcomes.update(pool.map(send, range(first, first + step)))
            resident = client.metric("process_resident_memory_bytes") / 2**20
            print(f"{first + step:,} requests, {time.monotonic() - start:.0f} s: {resident:.1f} MiB")
    print(dict(outcomes))
    dropped = client.metric('nmtkit_requests_total{route="/translate",status="499"}')
    print(f"The server dropped {dropped:,.0f} requests whose clients had left")
    wrong = {text: answer for text, answer in without_number.items() if client.translate(text) != answer}
    print(
        f"{len(without_number)} answers lack their number, and {len(wrong)} of those differ when asked again"
    )


def main() -> None:
    parts = {"rate": rate, "latency": latency, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(parts)}. Default: all.")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--fast", action="store_true", help="Default: int8.")
    parser.add_argument("--lines", type=int, default=400, help="For the rate.")
    parser.add_argument("--rounds", type=int, default=1, help="For the rate.")
    parser.add_argument("--requests", type=int, default=20_000, help="For the memory.")
    options = parser.parse_args()
    lines = [line for block in read_blocks(options.text, None) for line in block]
    print(machine())
    for name in options.parts or parts:
        with serving(options) as client:
            parts[name](client, lines, options)


if __name__ == "__main__":
    main()
