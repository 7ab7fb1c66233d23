"""A server of OpenAI's protocol on a free loopback port, whose answers a test decides."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from machine import garbled


class Status(NamedTuple):
    code: int
    body: str = ""
    headers: tuple = ()


class Cut(NamedTuple):
    text: str | None
    finish_reason: str = "length"


HANG_UP = object()


def prompt_of(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def text_of(body):
    """The sentence in the general prompt. Any other prompt is taken whole."""
    found = re.search(r"\n\w+: (.*)\n[\w ()]+:\Z", prompt_of(body))
    return found[1] if found else prompt_of(body)


class ScriptedLlm(ThreadingHTTPServer):
    """`script` takes a sentence. It returns a text, a `Cut`, a `Status` or `HANG_UP`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = ["some-model"]
        self.script = garbled
        self.requests = []
        """The path, the headers and the body of each POST."""

    @property
    def texts(self):
        return [text_of(body) for _, _, body in self.requests]

    @property
    def prompts(self):
        return [prompt_of(body) for _, _, body in self.requests]

    def answer_in_turn(self, *answers):
        """The last one is repeated."""
        waiting = list(answers)
        self.script = lambda text: waiting.pop(0) if waiting[1:] else waiting[0]

    def handle_error(self, request, address):
        pass  # a client that has timed out


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status):
        self.send_response(status.code)
        for name, value in status.headers:
            self.send_header(name, value)
        self.send_header("Content-Length", len(status.body.encode()))
        self.end_headers()
        self.wfile.write(status.body.encode())

    def do_GET(self):
        listing = json.dumps({"data": [{"id": name} for name in self.server.models]})
        self.reply(Status(200, listing) if self.path == "/v1/models" else Status(404))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        answer = self.server.script(text_of(body))
        if isinstance(answer, Status):
            self.reply(answer)
        elif answer is not HANG_UP:
            text, reason = answer if isinstance(answer, Cut) else (answer, "stop")
            choice = {"message": {"content": text}} if "messages" in body else {"text": text}
            self.reply(Status(200, json.dumps({"choices": [choice | {"finish_reason": reason}]})))


@contextlib.contextmanager
def running_llm():
    with ScriptedLlm() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
