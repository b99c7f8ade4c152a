"""The Parquet tables that pass between stages. docs/formats.md describes their columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.checksums import BLANK, checked, damaged, signed
from vqa_pipeline.io.files import write_bytes


def write_table(path: Path, table: pa.Table) -> None:
    write_bytes(path, encode_table(table))


def encode_table(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(buffer, table.schema, compression="zstd") as writer:
        writer.write_table(table.combine_chunks())
        writer.add_key_value_metadata({"checksum": BLANK})
    return signed(buffer.getvalue().to_pybytes())


def read_table(path: Path) -> pa.Table:
    if not path.is_file():
        raise damaged(path)
    return decode_table(path.read_bytes(), path)


def decode_table(data: bytes, path: Path) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.py_buffer(checked(data, path)), page_checksum_verification=True)
        return file.read().replace_schema_metadata(_own_metadata(file)).combine_chunks()
    except (OSError, ValueError, pa.ArrowException):
        raise damaged(path) from None


def _own_metadata(file: pq.ParquetFile) -> dict[bytes, bytes] | None:
    metadata = file.schema_arrow.metadata or {}
    return {key: value for key, value in metadata.items() if key != b"checksum"} or None


def read_side_by_side(*paths: Path) -> pa.Table:
    """The columns of tables that each have one row for every question, in the same order."""
    first, *others = (read_table(path) for path in paths)
    columns: dict[str, pa.ChunkedArray] = dict(zip(first.column_names, first.columns, strict=True))
    for path, table in zip(paths[1:], others, strict=True):
        if not table["question_id"].equals(first["question_id"]):
            raise InputError(f"{path} and {paths[0]} hold different questions; run `dvc repro`")
        columns.update(zip(table.column_names, table.columns, strict=True))
    metadata = {
        k: v for table in (first, *others) for k, v in (table.schema.metadata or {}).items()
    }
    return pa.table(columns, metadata=metadata)


def with_token_ids(table: pa.Table, token_ids: np.ndarray) -> pa.Table:
    column = pa.FixedSizeListArray.from_arrays(token_ids.ravel(), token_ids.shape[1])
    return table.append_column("token_ids", column)


def splits_of(table: pa.Table) -> list[str]:
    return pc.unique(table["split"]).to_pylist()


def in_splits(
    table: pa.Table, splits: Sequence[str], parameter: str, rows: str = "questions"
) -> pa.Table:
    """The rows of `splits`, each of which must have some."""
    for split in splits:
        if split not in splits_of(table):
            raise InputError(
                f"{parameter} names {split}, but that split has no {rows}; the data has "
                f"{', '.join(splits_of(table))}"
            )
    return table.filter(pc.is_in(table["split"], pa.array(splits, pa.string())))


def has_answers(table: pa.Table, split: str) -> bool:
    """Whether a split has answers. `prepare` gives them to all of its questions or to none."""
    first = pc.index(table["split"], split).as_py()
    return first >= 0 and len(table["answers"][first]) > 0


def answered(table: pa.Table, splits: Sequence[str], parameter: str) -> pa.Table:
    """The rows of `splits`, each of which must have answers."""
    rows = in_splits(table, splits, parameter)
    for split in splits:
        if not has_answers(rows, split):
            raise InputError(f"{parameter} names {split}, but that split has no answers")
    return rows


def require_run_splits(table: pa.Table, params: Mapping[str, Any]) -> None:
    """That the splits to train on and to score have answers, before any long work."""
    scored = params["evaluate"]["split"]
    for section, splits in (
        ("train.splits", params["train"]["splits"]),
        ("evaluate.split", [scored]),
    ):
        answered(table, list(filter(None, splits)), section)


def flatten(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A column of lists as all its values, and the row that each came from."""
    lists = column.combine_chunks()
    return lists.flatten(), pc.list_parent_indices(lists).to_numpy()


def lists_of(values: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), values)
