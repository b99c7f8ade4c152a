"""The column of a table that says which split a row is in, whatever that column is called."""

import re
from collections.abc import Collection

from vqa_pipeline.datasets.table.cells import plain_name
from vqa_pipeline.datasets.table.files import Sheet
from vqa_pipeline.errors import InputError, some_of

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that hardly mean anything else. A column of `valid` and `invalid` holds no splits.
HELD_OUT = {"val", "validate", "validation", "test", "testing", "holdout", "heldout"}
FLAG = re.compile(rf"(is_?|in_)?({'|'.join(SPLITS)}|holdout)(_?set)?")
MOST_VALUES = 12


def split_named(name: str, own: str = "train") -> str:
    """`own` is the split of the file in which a row has this name."""
    if not (split := SPLITS.get(name.lower())):
        raise InputError(f"the split is {name.lower()!r}, but it must be train, val or test")
    if split == "train" != own:
        raise InputError(f"the split is {name.lower()!r}, but this is the file of {own}")
    return split


def find_split_column(
    sheet: Sheet, taken: Collection[int], own: str, source: object, remedy: str
) -> list[int]:
    """The one column outside `taken` whose values are splits, if any. A doubtful one is refused."""
    sure, doubtful = [], []
    for position, name in enumerate(sheet.header):
        values = set() if position in taken else _few_values(sheet, position)
        words = {re.split("[^a-z]", value)[0] for value in values}  # as in val2014 or test_para
        splits = {SPLITS[word] for word in words if word in SPLITS}
        is_flag = len(values) == 2 and FLAG.fullmatch(plain_name(name))
        if len(splits) > 1 and values <= SPLITS.keys():
            sure.append((position, values))
        elif own == "train" and (len(splits) > 1 or words & HELD_OUT or is_flag):
            doubtful.append((position, values))
    if len(sure) == 1 and not doubtful:
        print(f"The column {sheet.header[sure[0][0]]} of {source} gives each row's split")
        return [sure[0][0]]
    if found := sure + doubtful:
        columns = (f"{sheet.header[p]} ({some_of(sorted(map(repr, some)))})" for p, some in found)
        raise InputError(f"{source} may mark splits in the column {' or '.join(columns)}. {remedy}")
    return []


def _few_values(sheet: Sheet, position: int) -> set[str]:
    """None for a column with many."""
    values = set()
    for _, row in sheet.rows:
        cell = row[position] if position < len(row) else None
        values.add("" if cell is None else str(cell).strip().lower())
        if len(values) > MOST_VALUES:
            return set()
    return values
