"""The failures that are reported as one message and an exit status, with no traceback."""

import contextlib
import difflib
import errno
import sys
from collections.abc import Callable, Collection, Iterable, Iterator

_option_namers: list[Callable[[str], str]] = [str]
_OUT_OF_MEMORY_PHRASES = (
    "can't allocate memory",
    "Cannot allocate memory",
    "out of memory",  # CUDA's own, which torch raises as an AcceleratorError
    "_ALLOC_FAILED",  # the statuses of cuBLAS and cuDNN
    "_ALLOCATION_FAILED",
)


class NmtkitError(Exception):
    """A failure whose cause is known, and named in the message."""

    exit_status = 1


class InputError(NmtkitError):
    """The user's files or options are at fault. The message says where, and how to fix it."""

    exit_status = 2


class MissingLanguageError(InputError):
    """A corpus exists, but lacks one of the two languages that were asked for."""


class DoubtfulError(NmtkitError):
    """The work is done and written, but some translations have warnings, and the user asked to be strict."""

    exit_status = 3


class Refused(InputError):
    """A server that the work depends on will not take its requests, as for a wrong key."""


class Unavailable(NmtkitError):
    """A server that the work depends on does not answer."""


class Stopped(NmtkitError):
    """A signal or a dead server stopped the work, and the same command resumes it."""

    exit_status = 75

    @classmethod
    def by(cls, cause: Unavailable) -> "Stopped":
        return cls(f"{cause} The progress is saved, and the same command resumes the work.")


def require_posix() -> None:
    """Call this before any import that needs POSIX's file locks or signals."""
    if sys.platform == "win32":
        raise NmtkitError("nmtkit needs Linux or macOS. On Windows, install it in WSL: `wsl --install`.")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error from Python, the operating system or torch means that memory ran out."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM or "Cannot allocate memory" in str(error)
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return any(phrase in str(error) for phrase in _OUT_OF_MEMORY_PHRASES)


def from_os_error(error: OSError) -> NmtkitError:
    """Convert an OSError. An unusable path counts as bad input, and a full or failing disk does not."""
    message = f"{error.strerror or error}."
    if error.filename:
        message = f"{error.filename}: {message}"
    if error.errno == errno.EFBIG:
        message += " Raise the limit on the size of a file (ulimit -f), or write to another file system."
    bad_path = PermissionError | FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError
    return InputError(message) if isinstance(error, bad_path) else NmtkitError(message)


@contextlib.contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn the failed import of an optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        missing = f"{purpose} needs {error.name}, which is not installed."
        raise InputError(f"{missing} Run: pip install 'nmtkit[{extra}]'") from None


def option(keyword: str) -> str:
    """An option's name, for a message, as the user would type it: a keyword, a flag or a recipe's key."""
    return _option_namers[-1](keyword)


@contextlib.contextmanager
def naming_options(namer: Callable[[str], str]) -> Iterator[None]:
    """Make `option` use `namer` in this process. The command line uses it to name its flags."""
    _option_namers.append(namer)
    try:
        yield
    finally:
        _option_namers.pop()


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt name, or else all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name[:100], choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def check_choice(keyword: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{option(keyword)}: there is no {value!r}. {suggest(str(value), choices)}")
