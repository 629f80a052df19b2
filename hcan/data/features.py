"""Utterance features: the Parquet file, and the arrays that training reads."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hcan.data.columns import OUR_LAYOUT
from hcan.data.splits import Split, Splits, Vectors
from hcan.data.turns import SPLITS, Turns, arrange
from hcan.errors import UserError
from hcan.files import atomic, check_format
from hcan.metrics import UNLABELLED

FEATURES_FORMAT = 1


@dataclass(frozen=True)
class Features:
    turns: Turns
    vectors: Vectors  # [turns, feature size], float16 or float32
    origin: Mapping[str, Any] = field(default_factory=dict)  # how the encoder made them
    encoder_folder: Path | None = None
    columns: Mapping[str, Vectors] = field(default_factory=dict)  # further ones, which the data hash leaves out

    @cached_property
    def data_hash(self) -> str:
        return self.turns.hash_with(np.ascontiguousarray(self.vectors).data)

    @cached_property
    def splits(self) -> Splits:
        return Splits(self.turns.labels, *map(self.split, SPLITS))

    def split(self, name: str) -> Split:
        rows = self.turns.rows_of(name)
        return Split(
            features=self.vectors[rows],
            speakers=np.unique(np.array(self.turns.speaker[rows], object), return_inverse=True)[1],
            labels=label_indices(self.turns)[rows],
            lengths=np.array(self.turns.dialogue_lengths(name)),
            columns={column: vectors[rows] for column, vectors in self.columns.items()},
        )


def label_indices(turns: Turns) -> NDArray[np.int64]:
    index: dict[str | None, int] = {label: number for number, label in enumerate(turns.labels)}
    return np.array([index.get(label, UNLABELLED) for label in turns.label])


def write_features(features: Features, path: Path) -> None:
    vectors = pa.FixedSizeListArray.from_arrays(features.vectors.ravel(), features.vectors.shape[1])
    metadata = {"hcan": json.dumps({"format": FEATURES_FORMAT, "origin": features.origin})}
    with atomic(path) as draft:
        table = pa.table(features.turns.columns() | {"features": vectors}, metadata=metadata)
        pq.write_table(table, draft, write_page_checksum=True)


def read_parquet(path: Path) -> tuple[pa.Table, Mapping[str, Any]]:
    """With the origin of its features, if we wrote it."""
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path}: not a readable Parquet file. {error}") from None
    metadata = json.loads((table.schema.metadata or {}).get(b"hcan", "{}"))
    check_format(metadata.get("format", FEATURES_FORMAT), FEATURES_FORMAT, path)
    return table, metadata.get("origin", {})


def read_features(path: Path) -> Features:
    """A file in our own layout, as the cache and studies hold. No rule for users' files may make one unreadable."""

    def place(index: int) -> str:
        return f"{path}, row {index + 1}"

    table, origin = read_parquet(path)
    rows = list(zip(*(table[name].to_pylist() for name in OUR_LAYOUT[:-1]), strict=True))
    turns, order = arrange(rows, str(path), place)
    return Features(turns, to_vectors(table["features"], place)[order], origin)


def read_prepared(folder: Path) -> Features:
    """Read a folder with features.parquet and, where they came from text, the encoder that made them."""
    encoder = folder / "encoder"
    return replace(read_features(folder / "features.parquet"), encoder_folder=encoder if encoder.is_dir() else None)


def is_vector_column(column: pa.ChunkedArray) -> bool:
    is_list = isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and (pa.types.is_floating(column.type.value_type) or pa.types.is_integer(column.type.value_type))


def to_vectors(column: pa.ChunkedArray, place: Callable[[int], str]) -> Vectors:
    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    usual = max(int(np.median(sizes)), 1)
    if (odd := np.flatnonzero(sizes != usual)).size:
        raise UserError(f"{place(odd.item(0))}: {sizes[odd[0]]} features, where {usual} are expected.")
    vectors: Vectors = pc.list_flatten(column).to_numpy().reshape(len(column), usual)
    if vectors.dtype != np.float16:
        with np.errstate(over="ignore"):
            vectors = vectors.astype(np.float32, copy=False)
    if (broken := np.flatnonzero(~np.isfinite(vectors).all(1))).size:
        raise UserError(f"{place(broken.item(0))}: a feature is missing, NaN or infinite.")
    return vectors
