"""The kinds of compressed file, and writing them."""

import io
from typing import Any, cast

COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")


def compressed(content: bytes, suffix: str) -> bytes:
    """The content as a file with this suffix holds it. Several such blocks in a row are a valid file too."""
    if suffix not in COMPRESSED_SUFFIXES:
        return content
    from xopen import xopen

    packed = io.BytesIO()
    with xopen(packed, "wb", format=cast(Any, suffix[1:]), threads=0) as stream:
        stream.write(content)
    return packed.getvalue()
