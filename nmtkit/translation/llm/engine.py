"""Where a language model runs: at an address, or in a server of our own for a GGUF file."""

import os
import threading
from pathlib import Path
from typing import Any

from nmtkit.errors import InputError, option
from nmtkit.translation.llm.client import KEY_VARIABLE, Client, base_address
from nmtkit.translation.llm.llama_server import start_server
from nmtkit.translation.llm.prompts import choose_family
from nmtkit.translation.options import TranslateOptions

_REQUESTS_AT_ONCE = 16  # more than most engines have slots, so that none waits for its next request
_GGUF_SIGNATURE = b"GGUF"


class Engine:
    """Nothing is started, or asked, until it is needed."""

    def __init__(self, location: str, options: TranslateOptions) -> None:
        self._options = options
        self.file = None if "://" in location else Path(location).absolute()
        self._location = str(self.file) if self.file else base_address(location)
        self._lock = threading.RLock()
        self._client: Client | None = None
        self._name: str | None = None
        self.requests_at_once = options.workers or _REQUESTS_AT_ONCE
        self.slots = threading.Semaphore(self.requests_at_once)
        self.thinks = False
        """Whether the model has been seen to reason before it answers."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._location, self._options)

    def client(self) -> Client:
        with self._lock:
            if self._client is None and self.file:
                _check_file(self.file)
                family = choose_family(self.name(self._options), self._options.prompt)
                self._client = start_server(self.file, self._options.threads, is_chat=family.is_chat)
            elif self._client is None:
                self._client = Client(self._location, os.environ.get(KEY_VARIABLE))
            return self._client

    def name(self, options: TranslateOptions) -> str:
        if options.model_name or self.file:
            return options.model_name or Path(self._location).stem
        with self._lock:
            if self._name is None:
                names = self.client().model_names()
                if len(names) != 1:
                    offered = f"the models {', '.join(names):.600}" if names else "no model"
                    raise InputError(
                        f"{self._location} lists {offered}. Name one with {option('model_name')}."
                    )
                self._name = names[0]
            return self._name

    def identity(self, options: TranslateOptions) -> object:
        """A server that comes back at another address is still the same model."""
        status = self.file.stat() if self.file else None
        return [self.name(options), status and (status.st_size, status.st_mtime_ns)]


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no model at {path}: it does not exist.")
    with path.open("rb") as file:
        if file.read(len(_GGUF_SIGNATURE)) != _GGUF_SIGNATURE:
            raise InputError(f"{path} is not a GGUF file. Its download may have failed.")
