"""Running llama.cpp's server for one GGUF file, for as long as this process needs it."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
import weakref
from pathlib import Path

from nmtkit.errors import InputError
from nmtkit.system.log import logger
from nmtkit.translation.llm.client import KEY_VARIABLE, Client

SLOTS = 8
_TOKENS_PER_SLOT = 2048
_LINES_SHOWN = 4
_WATCH = 'read line; kill -KILL "$0"'  # its input ends when this process does, even by SIGKILL


def _stop(*processes: subprocess.Popen[bytes]) -> None:
    for process in processes:
        process.kill()
        process.communicate()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_ready(port: int) -> bool:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False


def start_server(model: Path, threads: int | None, *, is_chat: bool) -> Client:
    """The server stops when the client is gone."""
    program = shutil.which("llama-server")
    if program is None:
        raise InputError(
            f"{model} needs llama.cpp, and llama-server is not on the PATH. Install it with "
            "`brew install llama.cpp` or `conda install -c conda-forge llama.cpp`, or from "
            "https://github.com/ggml-org/llama.cpp/releases."
        )
    port = _free_port()
    key = secrets.token_hex(16)  # without one, any user or web page on this machine could use the server
    command = [program, "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--parallel", str(SLOTS), "--ctx-size", str(SLOTS * _TOKENS_PER_SLOT), "--cache-ram", "0"]
    command += ["--threads", str(threads)] if threads else []
    command += [] if is_chat else ["--chat-template", "chatml"]  # its own may not load, and is not used
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    client = Client(f"http://127.0.0.1:{port}/v1", key)
    logger.info(f"Starting llama-server for {model.name}")
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment | {"LLAMA_API_KEY": key},
            start_new_session=True,
        )
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, str(server.pid)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        stop = weakref.finalize(client, _stop, watcher, server)
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    log.seek(0)
                    last_lines = log.read().decode(errors="replace").strip().splitlines()[-_LINES_SHOWN:]
                    raise InputError(
                        "\n".join([f"llama-server could not load {model}. It said:", *last_lines])
                    )
                time.sleep(0.05)
        except BaseException:
            stop()
            raise
    return client
