"""The `nmtkit` command."""

import sys

from nmtkit.errors import NmtkitError, require_posix


def main() -> None:
    try:
        require_posix()
    except NmtkitError as error:
        sys.exit(f"error: {error}")
    from nmtkit import cli

    cli.main()


if __name__ == "__main__":
    main()
