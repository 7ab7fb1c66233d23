"""Reading the files that `nmtkit score` compares."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nmtkit.errors import InputError
from nmtkit.formats.corpus.sgml import read_together
from nmtkit.formats.files import display_name
from nmtkit.scoring.base import Batch
from nmtkit.scoring.sanity_checks import require_plain_text, warn_of_subwords
from nmtkit.system.log import logger


class ScoredFiles(NamedTuple):
    references: Sequence[Path]
    hypotheses: Sequence[Path]
    source: Path | None
    encoding: str | None

    @property
    def paths(self) -> list[Path]:
        return [*self.references, *self.hypotheses, *filter(None, [self.source])]

    def read(self) -> list[Batch]:
        """A batch for each system."""
        files = [list(map(list, sets)) for sets in read_together(self.paths, self.encoding)]
        names = list(map(display_name, self.paths))
        sources = files.pop()[0] if self.source else None
        require_plain_text({name: sets[0] for name, sets in zip(names, files, strict=False)})
        count = len(self.references)
        systems = [sets[0] for sets in files[count:]]
        others = [
            (name, sets[0], "Each reference needs one hypothesis")
            for name, sets in zip(names, files[:count], strict=False)
        ]
        others += [] if sources is None else [(names[-1], sources, "Each hypothesis needs its source")]
        for name, lines in zip(names[count:], systems, strict=False):
            for other, own, rule in others:
                if len(own) != len(lines):
                    raise InputError(f"{name} has {len(lines):,} lines but {other} has {len(own):,}. {rule}.")
            warn_of_subwords(lines)
            if lines == systems[0] and lines is not systems[0]:
                logger.warning(f"{name} is the same as {names[count]}, so its p-value means nothing.")
        if not systems[0]:
            raise InputError(f"{names[0]} is empty, so there is nothing to score.")
        references = [lines for sets in files[:count] for lines in sets]
        return [Batch(lines, references, sources) for lines in systems]
