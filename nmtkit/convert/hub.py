"""Fetching a model's files from the Hugging Face hub, through huggingface_hub and its cache."""

import contextlib
import fcntl
import os
import re
from pathlib import Path
from typing import NamedTuple, Self

from nmtkit.errors import InputError, NmtkitError, from_os_error

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.+-]*)(?:@([\w.-]+(?:/[\w.-]+)*))?", re.ASCII)
_CONTACT_SECONDS = 10


class HubName(NamedTuple):
    repository: str
    revision: str | None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """`owner/name` or `owner/name@revision`. None for anything else."""
        found = _NAME.fullmatch(text)
        return cls(found[1], found[2]) if found and ".." not in text and len(text) < 200 else None

    def __str__(self) -> str:
        return f"{self.repository}@{self.revision}" if self.revision else self.repository


class NotOnHub(InputError):
    """The hub answered that it has no such model for this user."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class HubUnreachable(InputError):
    """The hub gave no answer, and its cache lacks the model."""


def _status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error of huggingface_hub's."""
    for candidate in (error, error.__cause__):
        if (response := getattr(candidate, "response", None)) is not None:
            return int(response.status_code)
    return None


def _first_line(error: BaseException) -> str:
    return str(error.__cause__ or error).strip().partition("\n")[0][:200] or type(error).__name__


def _remove_abandoned_downloads(folder: Path) -> None:
    """Delete what killed jobs left in a model's folder of the hub's cache. The library never resumes it."""
    for partial in (folder / "blobs").glob("*.*.incomplete"):
        lock = folder.parent / ".locks" / folder.name / f"{partial.name.partition('.')[0]}.lock"
        with contextlib.suppress(OSError):
            lock.parent.mkdir(parents=True, exist_ok=True)
            with lock.open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # a job that is downloading holds it
                partial.unlink()


class Repository:
    """One commit of a model on the hub. If the hub fails or refuses, it is what the hub's cache holds."""

    def __init__(self, name: HubName, commit: str | None = None, *, first_file: str = "config.json") -> None:
        """Each model of the wanted kind has the `first_file`."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        self._name = name
        self._first_file = first_file
        self._endpoint = os.environ.get("HF_ENDPOINT")
        self._unreachable: str | None = None
        self.commit = commit or name.revision
        url = hf_hub_url(name.repository, self._first_file, revision=self.commit, endpoint=self._endpoint)
        try:
            # Unlike a download, this is not retried for half a minute.
            get_hf_file_metadata(url, timeout=_CONTACT_SECONDS, endpoint=self._endpoint)
        except Exception as error:  # each release of the library has other kinds
            self._unreachable = _first_line(error)
            status = _status_of(error)
            if status in (401, 403, 404) and not self.find(self._first_file):
                raise NotOnHub(f"{name} cannot be fetched: {self._refusal(error)}", status) from None
        # The other files come from the commit that the revision stands for at this moment.
        snapshot = self.require(self._first_file).parent
        self.commit = snapshot.name
        _remove_abandoned_downloads(snapshot.parents[1])

    def _refusal(self, error: Exception) -> str:
        from huggingface_hub import errors

        if isinstance(error, errors.GatedRepoError):
            return "it is gated. Accept its terms on its page at huggingface.co, and set HF_TOKEN."
        if isinstance(error, errors.RevisionNotFoundError):
            return f"it has no branch, tag or commit {self._name.revision}."
        if isinstance(error, errors.EntryNotFoundError):
            return f"it has no {self._first_file}, so it is not a model of the right kind."
        return (
            "there is no such folder, and the Hugging Face hub does not offer a model of that name. "
            "Check the spelling, or set HF_TOKEN if it is private."
        )

    def find(self, file: str) -> Path | None:
        """A file in the hub's cache, downloaded if need be. None if there is none to be had."""
        from huggingface_hub import errors, hf_hub_download

        try:
            path = hf_hub_download(
                self._name.repository,
                file,
                revision=self.commit,
                endpoint=self._endpoint,
                local_files_only=bool(self._unreachable),
            )
        except errors.GatedRepoError as error:
            raise NotOnHub(
                f"{self._name} cannot be fetched: {self._refusal(error)}", _status_of(error)
            ) from None
        except Exception as error:
            if self._unreachable or _status_of(error) in (403, 404):  # a mirror may give either
                return None
            if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
                raise from_os_error(error) from None
            raise NmtkitError(
                f"The download of {file} of {self._name} failed: {_first_line(error)}\n"
                "Run the same command again."
            ) from None
        return Path(path)

    def find_optional(self, file: str) -> Path | None:
        """A file that changes the model if it exists. None only if the model is known not to have it."""
        path = self.find(file)
        if path is None and self._unreachable and not self._is_known_to_lack(file):
            raise HubUnreachable(
                f"{self._name} may have a {file}, which has not been downloaded, and the Hugging Face hub "
                f"cannot be reached ({self._unreachable})\n"
                "Connect to a network. If you know that it has no such file, name its folder instead: "
                f"{self.require(self._first_file).parent}"
            )
        return path

    def _is_known_to_lack(self, file: str) -> bool:
        import huggingface_hub

        repository = self._name.repository
        if huggingface_hub.try_to_load_from_cache(repository, file, revision=self.commit) is not None:
            return True  # the cache has noted that the hub lacks it
        # Newer releases of the library keep a listing when a whole model is downloaded.
        with contextlib.suppress(Exception):
            listing = huggingface_hub.get_cached_repo_tree(repository, revision=self.commit)
            return all(entry.path != file for entry in listing)
        return False

    def require(self, file: str) -> Path:
        path = self.find(file)
        if path is None:
            raise self.lacks(file)
        return path

    def lacks(self, what: str) -> InputError:
        if not self._unreachable:
            return InputError(f"{self._name} has no {what}.")
        return HubUnreachable(
            f"{self._name} cannot be fetched: there is no such folder, it has not been downloaded, and the "
            f"Hugging Face hub cannot be reached ({self._unreachable})\n"
            "Connect to a network and unset HF_HUB_OFFLINE, or copy the model's files into a folder."
        )
