"""The rows of a CSV, TSV, Excel, JSON, JSON lines or Parquet file, with no value reinterpreted."""

import csv
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import decode_text
from vqa_pipeline.io.limits import (
    require_few_questions,
    require_modest_expansion,
    require_modest_zip,
)
from vqa_pipeline.io.resources import Input

SEPARATORS = ",;\t|"
MOST_TITLE_ROWS = 20

IsHeader = Callable[[Sequence[str]], bool]
Rows = Iterable[tuple[str, Sequence[Any]]]  # each with its place, such as "line 7"


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: Rows  # a list, by the time that `read_sheet` returns it
    has_lists: bool = False  # whether the format can hold one other than as text


@dataclass(frozen=True)
class FormattedCell:
    """A spreadsheet cell that shows something other than the value that it holds."""

    value: object
    number_format: str


def read_sheet(source: Input, is_header: IsHeader) -> Sheet:
    """`is_header` recognises the row of column names, which a title may stand above."""
    suffix, data = source.name().rpartition(".")[2], source.read_bytes()
    if suffix in ("csv", "tsv", "txt", "jsonl", "ndjson"):
        require_few_questions(max(data.count(b"\n"), data.count(b"\r")) - 1, source)
    if suffix in ("csv", "tsv", "txt"):
        return _read_separated(decode_text(data, source), source, is_header)
    if suffix in ("json", "jsonl", "ndjson"):
        return _read_json(decode_text(data, source), source, one_a_line=suffix != "json")
    try:
        if suffix in ("xlsx", "xlsm"):
            sheet = _read_workbook(data, source, is_header)
            return Sheet(sheet.header, list(sheet.rows))
        if suffix == "parquet":
            return _read_parquet(data, source)
    except InputError:
        raise
    except Exception as error:  # damage can surface as nearly any error of these libraries
        raise InputError(f"{source} cannot be read as {suffix}: {error}") from None
    raise InputError(f"{source} must be a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file")


def _read_parquet(data: bytes, source: Input) -> Sheet:
    file = pq.ParquetFile(pa.BufferReader(data))
    require_few_questions(file.metadata.num_rows, source)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    require_modest_expansion(len(data), sum(group.total_byte_size for group in groups), source)
    table = file.read()
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Sheet(table.column_names, [(f"row {n}", row) for n, row in enumerate(rows, 1)], True)


def _read_separated(text: str, source: Input, is_header: IsHeader) -> Sheet:
    def rows(
        separator: str, strict: bool = False, quoting: Literal[0, 3] = csv.QUOTE_MINIMAL
    ) -> Iterator[tuple[str, list[str]]]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(
            lines, delimiter=separator, skipinitialspace=True, strict=strict, quoting=quoting
        )
        line = 1
        try:
            for row in reader:
                # A stray quote swallows the rows up to the next one, separators and all.
                spanning = (cell for cell in row if "\n" in cell)
                if any(cell.count(separator) >= max(2, len(row) - 1) for cell in spanning):
                    raise csv.Error("a quoted field runs on into other rows")
                yield f"line {line}", row
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:  # otherwise this is only a look at how a separator splits the header
                fault = "has too long a field" if "limit" in str(error) else "is wrongly quoted"
                raise InputError(f"{source}, line {line}, {fault}: {error}") from None

    def all_rows(separator: str) -> Rows:
        try:
            return list(rows(separator, strict=True))
        except InputError:
            if separator != "\t":
                raise
            return list(rows(separator, True, csv.QUOTE_NONE))  # plain TSV has no quoting

    # The separator is the one that splits the header into the columns that are needed.
    for separator in SEPARATORS:
        has_header = _below_header(rows(separator), is_header)
        if has_header and (sheet := _below_header(all_rows(separator), is_header)):
            return Sheet(sheet.header, _as_wide_as_header(sheet, source))
    first_rows = [_first_row(rows(separator)) for separator in SEPARATORS]
    return Sheet(max(first_rows, key=len), [])


def _as_wide_as_header(sheet: Sheet, source: Input) -> Rows:
    rows = list(sheet.rows)
    named = max(index for index, name in enumerate(sheet.header) if name) + 1
    # Some writers end every row with a separator. One row that does may have been shifted.
    usual = min((len(row) for _, row in rows), default=0) if len(rows) > 1 else 0
    for place, row in rows:
        if any(cell.strip() for cell in row[named:]) or len(row) > max(len(sheet.header), usual):
            raise InputError(
                f"{source}, {place}, has more fields than the header's {named}; a field that "
                "holds the separator needs quotes round it"
            )
    return rows


def _read_workbook(data: bytes, source: Input, is_header: IsHeader) -> Sheet:
    import openpyxl

    def value_of(cell: Any) -> object:
        is_plain = cell.number_format in ("General", "@", "0") and cell.data_type != "e"
        if cell.value is None or is_plain or cell.data_type == "s":
            return cell.value
        return FormattedCell(cell.value, cell.number_format)

    def rows(sheet: Any) -> Iterator[tuple[str, list[object]]]:
        sheet.reset_dimensions()  # some writers record a wrong size
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield f"row {number}", [value_of(cell) for cell in cells]

    require_modest_zip(zipfile.ZipFile(io.BytesIO(data)), len(data), source)
    sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    found = {s.title: below for s in sheets if (below := _below_header(rows(s), is_header))}
    if len(found) > 1:
        raise InputError(f"{source} has questions on several sheets ({', '.join(found)}); keep one")
    if found:
        return found.popitem()[1]
    return Sheet(_first_row(rows(sheets[0])), [])


def _read_json(text: str, source: Input, one_a_line: bool) -> Sheet:
    def parse(piece: str, place: str) -> Any:
        try:
            return json.loads(piece)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}{place} is not valid JSON: {error}") from None

    if one_a_line:
        lines = enumerate(io.StringIO(text, newline=None), start=1)
        objects = {f"line {n}": parse(line, f", line {n},") for n, line in lines if line.strip()}
    else:
        content = parse(text, "")
        lists = content.values() if isinstance(content, dict) else [content]
        lists = [value for value in lists if isinstance(value, list)]
        if len(lists) != 1:
            raise InputError(f"{source} must hold one list, with an object for each question")
        objects = {f"item {n}": item for n, item in enumerate(lists[0], start=1)}
    for place, item in objects.items():
        if not isinstance(item, dict):
            raise InputError(f"{source}, {place}, is not an object")
    header = list(dict.fromkeys(key for item in objects.values() for key in item))
    return Sheet(
        header, [(place, [*map(item.get, header)]) for place, item in objects.items()], True
    )


def _below_header(rows: Rows, is_header: IsHeader) -> Sheet | None:
    filled = _filled(rows)
    for _, row in islice(filled, MOST_TITLE_ROWS + 1):
        if is_header(names := ["" if cell is None else str(cell).strip() for cell in row]):
            return Sheet(names, filled)
    return None


def _first_row(rows: Rows) -> list[str]:
    """What to show a user when no row looks like the header."""
    return next(([str(cell) for cell in row] for _, row in _filled(rows)), [])


def _filled(rows: Rows) -> Iterator[tuple[str, Sequence[Any]]]:
    return (
        (place, row) for place, row in rows if any(str(c).strip() for c in row if c is not None)
    )
