"""Published files: taken from a mirror, found in the cache, or downloaded into it."""

import http.client
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from nmtkit.errors import InputError, option
from nmtkit.system.files import cache_folder, checksum, fingerprint, locked, writing_to
from nmtkit.system.log import logger, progress

RETRY_SECONDS = (1, 2, 4)
"""The pauses between failed attempts. An attempt that downloads more resets the count."""

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    url: str
    size: int | None
    checksum: str | None
    """None if none is known."""
    algorithm: str = "sha256"

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        return not self.checksum or checksum(path, self.algorithm) == self.checksum


def local_path(download: Download, mirror: Path | None) -> Path:
    prefix = (download.checksum or fingerprint(download.url))[:8]
    return mirror / download.name if mirror else cache_folder() / f"{prefix}-{download.name}"


def _listing(downloads: list[Download]) -> str:
    return "".join(f"\n  {download.name}  from {download.url}" for download in downloads)


def fetch(downloads: list[Download], mirror: Path | None, *, verify: bool) -> dict[Download, Path]:
    """Make every file available. With a mirror, the network is never tried."""
    paths = {download: local_path(download, mirror) for download in downloads}
    if mirror and (missing := [download for download, path in paths.items() if not path.is_file()]):
        raise InputError(f"The mirror {mirror} lacks these files:{_listing(missing)}")
    for download, path in paths.items():
        if not mirror:
            try:
                _fill_cache(download, path, verify)
            except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
                raise InputError(
                    f"Cannot download {download.url}: {getattr(error, 'reason', error)}.\n"
                    f"Try again, or put these files in a folder and name it with {option('mirror')}:"
                    + _listing(downloads)
                ) from None
        elif verify and not download.matches(path):
            raise InputError(
                f"{path} does not have the published checksum. Fetch it again from {download.url} or, if you "
                f"repacked it, prepare the corpus with {option('no_checksum')}."
            )
    return paths


def _fill_cache(download: Download, path: Path, verify: bool) -> None:
    partial = path.with_name(path.name + ".partial")
    with locked(path, wait=True), writing_to(partial):
        if path.exists() and (not verify or download.matches(path)):
            return
        logger.info(f"Downloading {download.url}")
        partial.touch()
        failures = 0
        furthest = 0
        while True:
            try:
                _append_rest(download, partial)
                break
            except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
                if partial.stat().st_size > furthest:
                    failures = 0
                    furthest = partial.stat().st_size
                permanent = (
                    isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code != 429
                )
                if permanent or failures == len(RETRY_SECONDS):
                    raise
                logger.warning(f"{download.name}: {getattr(error, 'reason', error)}. Trying again.")
                time.sleep(RETRY_SECONDS[failures])
                failures += 1
        if verify and not download.matches(partial):
            partial.unlink()
            raise InputError(
                f"{download.url} arrived with the wrong checksum, and was deleted. Try again; if the "
                f"publisher has changed the file, prepare the corpus with {option('no_checksum')}."
            )
        partial.replace(path)


def _append_rest(download: Download, partial: Path) -> None:
    done = partial.stat().st_size
    headers = {"User-Agent": "nmtkit"} | ({"Range": f"bytes={done}-"} if done else {})
    try:
        # A new opener reads the proxy variables as they are now.
        request = urllib.request.Request(download.url, headers=headers)
        response = urllib.request.build_opener().open(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # the file is already complete
            return
        raise
    if response.status != HTTPStatus.PARTIAL_CONTENT:
        done = 0
    total = None if response.length is None else done + response.length
    with (
        response,
        partial.open("ab" if done else "wb") as file,
        progress(download.name, total, done=done) as show,
    ):
        while chunk := response.read1(1 << 20):
            done += file.write(chunk)
            show(done, f"{done / 1e6:,.0f} MB")
    if total is not None and done < total:
        raise ConnectionError(f"the connection closed after {done:,} of {total:,} bytes")
