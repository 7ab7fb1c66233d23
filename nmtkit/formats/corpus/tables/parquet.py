"""Parallel text in two columns of a Parquet file, such as the fields of Hugging Face's `translation`."""

from collections.abc import Iterator
from typing import Any

from nmtkit.errors import InputError, MissingLanguageError, needing_extra, option
from nmtkit.formats.corpus.labels import known_language
from nmtkit.formats.corpus.tables.columns import Wanted, find_columns, find_columns_by_one_language
from nmtkit.formats.files import File, check_expansion, naming_damage, open_binary, packed_size
from nmtkit.formats.lines import MAX_LINE_CHARACTERS

_BATCH_ROWS = 4096
_ROW_BYTES = 8  # what even an empty row takes once it is unpacked


def read_parquet(file: File, wanted: Wanted) -> Iterator[tuple[str, str]]:
    with needing_extra("tables", f"Reading {file}"):
        import pyarrow.parquet

    name = str(file)
    size = packed_size(file) or 0
    with naming_damage(name), open_binary(file) as stream:
        metadata = pyarrow.parquet.read_metadata(stream)
        paths = _choose_columns(list(metadata.schema), name, wanted)
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        check_expansion(
            name, size, sum(group.total_byte_size + _ROW_BYTES * group.num_rows for group in groups)
        )
        # Left as dictionaries, repeated texts can be measured before they are expanded.
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        delta = {one.path_in_schema for one in chunks if any("DELTA" in kind for kind in one.encodings)}
        table = pyarrow.parquet.ParquetFile(
            stream, read_dictionary=[one for one in paths if one not in delta]
        )
        unpacked = 0
        for batch in table.iter_batches(_BATCH_ROWS, columns=paths, use_threads=False):
            sides = [_leaf(batch, path) for path in paths]
            unpacked += sum(_text_bytes(side, name) for side in sides)
            check_expansion(name, size, unpacked)
            left, right = (side.cast("large_string").fill_null("").to_pylist() for side in sides)
            yield from zip(left, right, strict=True)


def _choose_columns(columns: list[Any], name: str, wanted: Wanted) -> list[str]:
    """The dotted paths of the two sides. A field of a struct is known by its path or by its own name."""
    texts = [one for one in columns if one.physical_type == "BYTE_ARRAY" and not one.max_repetition_level]
    paths = [column.path for column in texts]
    names = [column.name for column in texts]
    if (numbered := wanted.indices) and max(numbered) < len(columns):
        wanted = wanted._replace(columns=[columns[index].path for index in numbered])
    # OPUS has a column `id` beside `translation`, whose own `id` is Indonesian.
    fields = [column.name if column.path != column.name else "" for column in texts]
    try:
        for labels in (fields, paths, names):
            if indices := find_columns(labels, wanted.languages, wanted.columns):
                return [paths[index] for index in indices]
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None
    if not wanted.columns and (indices := find_columns_by_one_language(names, wanted.languages)):
        return [paths[index] for index in indices]
    names_languages = not wanted.columns and any(map(known_language, names))
    raise (MissingLanguageError if names_languages else InputError)(
        f"{name} has no columns of text {' and '.join(wanted.columns or wanted.languages)}, "
        f"but {', '.join(paths) or 'none':.200}. Choose two with {option('columns')}."
    )


def _leaf(batch: Any, path: str) -> Any:
    import pyarrow

    table = pyarrow.Table.from_batches([batch])
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table[path].combine_chunks()


def _text_bytes(column: Any, name: str) -> int:
    import pyarrow.compute

    if pyarrow.types.is_dictionary(column.type):
        lengths = pyarrow.compute.binary_length(column.dictionary).take(column.indices)
    else:
        lengths = pyarrow.compute.binary_length(column.cast("large_binary"))
    if (pyarrow.compute.max(lengths).as_py() or 0) > MAX_LINE_CHARACTERS:
        raise InputError(f"{name}: a cell is longer than {MAX_LINE_CHARACTERS:,} bytes.")
    return int(pyarrow.compute.sum(lengths).as_py() or 0)
