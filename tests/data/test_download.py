"""The downloader, against a server on loopback."""

import hashlib
import random
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nmtkit.data.corpora import download
from nmtkit.data.corpora.download import Download, fetch
from nmtkit.errors import InputError

CONTENT = random.Random(0).randbytes(100_000)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Range"]))
        name = self.path.rpartition("/")[2]
        first = len(self.server.requests) == 1
        if name == "moved":
            self.send_response(302)
            self.send_header("Location", "/dropping")
            self.end_headers()
        elif name == "gone" or (name == "busy" and first):
            self.send_error(404 if name == "gone" else 503)
        else:
            start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and name != "rangeless" else 0
            body = (CONTENT[::-1] if name == "wrong" else CONTENT)[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:15_000] if name == "dropping" or (name == "rangeless" and first) else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "RETRY_SECONDS", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def refusing_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def get(url, verify=True):
    file = Download(url, len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
    return fetch([file], None, verify=verify)[file]


def test_a_download_follows_redirects_and_resumes_after_each_drop(server):
    assert get(f"{server.url}/moved").read_bytes() == CONTENT
    ranges = [wanted for path, wanted in server.requests if path == "/dropping"]
    assert ranges == [None, *(f"bytes={start}-" for start in range(15_000, 100_000, 15_000))]


@pytest.mark.parametrize("name", ["rangeless", "busy"])
def test_a_download_is_tried_again(server, name):
    assert get(f"{server.url}/{name}").read_bytes() == CONTENT
    assert len(server.requests) == 2


def test_the_cache_is_used_unless_it_is_damaged(server):
    path = get(f"{server.url}/file")
    get(f"{server.url}/file")
    assert len(server.requests) == 1
    path.write_bytes(b"damaged")
    assert get(f"{server.url}/file").read_bytes() == CONTENT


def test_a_wrong_file_is_refused_and_not_kept(server):
    with pytest.raises(InputError, match="wrong checksum"):
        get(f"{server.url}/wrong")
    assert not list(download.cache_folder().iterdir())
    assert get(f"{server.url}/wrong", verify=False).read_bytes() == CONTENT[::-1]


def test_a_missing_file_is_asked_for_once(server):
    with pytest.raises(InputError, match="Not Found"):
        get(f"{server.url}/gone")
    assert len(server.requests) == 1


def test_with_no_network_the_files_for_a_mirror_are_listed(server, refusing_url):
    files = [Download(f"{refusing_url}/{name}", 1, name) for name in ("first.tgz", "second.tgz")]
    with pytest.raises(InputError, match=r"(?s)with mirror.*first\.tgz.*second\.tgz"):
        fetch(files, None, verify=True)


def test_a_proxy_is_honoured(server, refusing_url, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    assert get(f"{refusing_url}/file").read_bytes() == CONTENT
    assert server.requests == [(f"{refusing_url}/file", None)]
