"""What the operator of a server chooses."""

from pathlib import Path
from typing import NamedTuple

_BYTES_PER_CHARACTER = 12  # the most that an escape takes, in JSON or in a form
SMALL_BODY = 16 << 10
"""The bytes that a request may have beside its texts or its file."""


class ServerSettings(NamedTuple):
    api_key: str | None
    may_be_open: bool
    """Whether it may listen beyond loopback with no key."""
    allowed_origins: tuple[str, ...]
    """The other sites whose pages may call it. `*` stands for all."""
    data_folder: Path
    max_characters: int
    """In the texts of one request."""
    max_file_bytes: int
    max_requests: int
    """The short texts in progress at once. As many long ones may be in progress or waiting."""

    @property
    def max_text_body(self) -> int:
        return _BYTES_PER_CHARACTER * self.max_characters + SMALL_BODY

    @property
    def max_file_body(self) -> int:
        return self.max_file_bytes + SMALL_BODY
