"""Starting a real server on a free loopback port, and calling it."""

import contextlib
import http.client
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from helpers import started, wait_until


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self, status=200):
        assert self.status == status, self.body
        return json.loads(self.body)


class Server(NamedTuple):
    process: subprocess.Popen
    port: int
    log_path: Path

    @property
    def url(self):
        """It has no final slash."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text()

    def send(self, method, path, body=None, headers=None):
        """Send a request, and return the open connection. A dict is sent as JSON."""
        if isinstance(body, dict):
            body = json.dumps(body)
            headers = {"Content-Type": "application/json", **(headers or {})}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, headers or {})
        return connection

    def call(self, method, path, body=None, headers=None):
        with contextlib.closing(self.send(method, path, body, headers)) as connection:
            return reply_on(connection)

    def get(self, path, headers=None):
        return self.call("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.call("POST", path, body, headers)

    def metric(self, name):
        """The value of a metric, which is named with its labels. One that is not there yet is 0."""
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.get("/metrics").body.decode(), re.MULTILINE)
        return float(found[1]) if found else 0


def reply_on(connection):
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read())


def form_with_file(name, text, **fields):
    """The body and the headers of an upload."""
    parts = {f'name="{field}"': value for field, value in fields.items()}
    parts[f'name="file"; filename="{name}"'] = text
    body = "".join(
        f"--edge\r\nContent-Disposition: form-data; {key}\r\n\r\n{parts[key]}\r\n" for key in parts
    )
    return f"{body}--edge--\r\n".encode(), {"Content-Type": "multipart/form-data; boundary=edge"}


@contextlib.contextmanager
def serving(model, *arguments, env=None):
    """A running `nmtkit serve`. Its glossaries and its cache are in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        log_path = Path(log.name)
        env = {"XDG_DATA_HOME": folder, "NMTKIT_CACHE": folder, **(env or {})}
        command = ["serve", "--model", model, "--port", 0, *arguments]
        with started(*command, env=env, stdout=log, stderr=log) as process:

            def find_port():
                assert process.poll() is None, log_path.read_text()
                return re.search(r"Listening on http://127\.0\.0\.1:(\d+)\n", log_path.read_text())

            wait_until(find_port)
            yield Server(process, int(find_port()[1]), log_path)
