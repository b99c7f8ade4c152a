"""What the cells and column names of a user's table mean."""

import ast
import math
import re
import unicodedata
from typing import Any

from vqa_pipeline.datasets.table.files import FormattedCell
from vqa_pipeline.errors import InputError

PICTURE_COLUMN = r"(image|picture)(_name|_file|_path)?|file_?name"
NUMBER = r"-?[0-9.]+"
# Of strings or objects, perhaps among numbers.
LIST_IN_TEXT = re.compile(r"""\[[-0-9.,\s]*['"{].*['"}][-0-9.,\s]*\]""", re.DOTALL)


def plain_name(column: str) -> str:
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def picture_name(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\\", "/"))


def texts_of(cell: Any, separator: str | None = None) -> list[str]:
    if isinstance(cell, str) and re.fullmatch(LIST_IN_TEXT, cell.strip()):
        try:  # a list, as pandas writes one into a CSV file
            if re.search(r"['\"]\s+['\"]", cell):  # Python would join NumPy's ['a' 'b'] into one
                raise SyntaxError
            cell = ast.literal_eval(cell.strip())
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise InputError(f"the cell {cell!r:.60} must be a list such as ['a', 'b']") from None
    if isinstance(cell, list):
        return [
            text_of(item.get("answer", item) if isinstance(item, dict) else item) for item in cell
        ]
    return (
        [part.strip() for part in text_of(cell).split(separator)] if separator else [text_of(cell)]
    )


def text_of(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, str | int | float):
        return str(cell).encode(errors="replace").decode().strip()
    if isinstance(cell, FormattedCell):
        raise InputError(
            f"a cell holds {cell.value} but shows it in the format {cell.number_format}; "
            "format the column as text and type the value again"
        )
    raise InputError(f"{cell!r:.60} is neither text nor a number")
