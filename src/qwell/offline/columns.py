"""The columns of a CSV or Parquet file, as numbers, with NaN for an empty cell."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qwell.errors import InputError, import_extra
from qwell.spreadsheet import SNIFFED_LINES, Numbers, rows_of, separator_of, tidy

# Booleans, including those that German, French and Spanish spreadsheets write.
WORDS = dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), 1.0) | {"": np.nan}
WORDS |= dict.fromkeys(("false", "no", "falsch", "faux", "falso"), 0.0)


class TableReader:
    """`is_header` tells the row of column names from any title rows above it."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool]) -> None:
        self.path = path
        self._arrow = import_extra("pyarrow", "offline", "Reading a log")
        self._compute = import_extra("pyarrow.compute", "offline", "Reading a log")
        self._parquet = None
        self._sample: list[list[str]] = []
        self._separator = ","  # for Parquet too, whose cells may hold numbers as text
        if path.suffix.lower() in (".parquet", ".pq"):
            reader = import_extra("pyarrow.parquet", "offline", "Reading Parquet")
            try:
                self._parquet = reader.ParquetFile(path)
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot read {path} as Parquet: {error}") from error
            self._raw_names = self._parquet.schema_arrow.names
        else:
            self._separator = separator_of(path)
            rows = list(itertools.islice(rows_of(path, self._separator), SNIFFED_LINES))
            if not rows:
                raise InputError(f"{path} is empty. It needs a row of column names, and steps.")
            widest = max(rows, key=lambda row: sum(map(bool, row.cells)))
            named = (row for row in rows if is_header([tidy(cell) for cell in row.cells]))
            self._header_line, self._raw_names = next(named, widest)
            self._sample = [row.cells for row in rows if row.line > self._header_line]
        self.names = [tidy(name) for name in self._raw_names]

    def row_name(self, index: int) -> str:
        """Where a row stands in the file, blank lines counted."""
        if self._parquet:
            return f"Row {index + 1} of {self.path}"
        rows = (row for row in rows_of(self.path, self._separator) if row.line > self._header_line)
        return f"Row {next(itertools.islice(rows, index, None)).line} of {self.path}"

    def _batches(self, indices: list[int]) -> Iterator[Any]:
        if self._parquet:
            names = [self._raw_names[index] for index in indices]
            yield from (batch.select(names) for batch in self._parquet.iter_batches(columns=names))
            return
        csv = import_extra("pyarrow.csv", "offline", "Reading a log")
        names = [str(index) for index in range(len(self.names))]

        def on_uneven(row: Any) -> str:
            return "skip" if not row.text.strip() or row.text.startswith("# ") else "error"

        try:
            yield from csv.open_csv(
                self.path,
                csv.ReadOptions(skip_rows=self._header_line, column_names=names, block_size=2**22),
                csv.ParseOptions(delimiter=self._separator, invalid_row_handler=on_uneven),
                csv.ConvertOptions(
                    include_columns=[names[index] for index in indices],
                    column_types=dict.fromkeys(names, self._arrow.string()),
                ),
            )
        except ValueError as error:
            for line, cells in rows_of(self.path, self._separator):
                if line > self._header_line and len(cells) != len(names):
                    raise InputError(
                        f"Row {line} of {self.path} has {len(cells)} cells, and the header has "
                        f"{len(names)}. Give every row a cell for each column."
                    ) from error
            raise InputError(f"{self.path} holds no steps that can be read: {error}") from error

    def read(self, names: list[str], label: str) -> dict[str, np.ndarray]:
        """Columns as [row, value]. The `label` column may hold anything, and becomes numbers."""
        for name in names:
            if self.names.count(name) > 1:
                raise InputError(f"{self.path} has two columns named {name}. Rename one.")
        # Only these columns decide the decimal mark: a date or a remark must not.
        indices = [self.names.index(name) for name in names if name != label]
        cells = [row[index] for row in self._sample for index in indices if index < len(row)]
        self._numbers = Numbers(cells, self._separator)
        parts: dict[str, list[Any]] = {name: [] for name in names}
        first = 0
        for batch in self._batches([self.names.index(name) for name in names]):
            for name, column in zip(names, batch.columns, strict=True):
                parts[name].append(column if name == label else self._convert(column, name, first))
            first += len(batch)
        if not first:
            raise InputError(f"{self.path} has column names, but no steps.")
        compute = self._compute
        labels = self._arrow.chunked_array(parts.pop(label)).cast("string").fill_null("")
        labels = compute.utf8_trim_whitespace(labels)
        numbered = compute.index_in(labels, compute.unique(labels)).to_numpy()
        numbered = np.where(compute.equal(labels, "").to_numpy(), np.nan, numbered)
        # Each column's batches are freed as they are joined, since a log may fill the memory.
        joined = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        return {label: numbered[:, None]} | joined

    def _convert(self, column: Any, name: str, first: int) -> np.ndarray:
        rows = len(column)
        types = self._arrow.types
        if hasattr(column, "flatten") and hasattr(column, "value_lengths"):  # a vector in each cell
            if len(column.value_lengths().unique()) > 1:
                raise InputError(f"The lists in {name} of {self.path} differ in length. Pad them.")
            column = column.flatten()
        if not (types.is_floating(column.type) or types.is_integer(column.type)):
            column = self._parse(column.cast("string").fill_null(""), name, first)
        # Large values, such as dates, are centred before they go to float32.
        wide = column if types.is_float32(column.type) else column.cast("float64", safe=False)
        return wide.to_numpy(zero_copy_only=False).reshape(rows, -1)

    def _parse(self, column: Any, name: str, first: int) -> Any:
        compute = self._compute
        numbers = self._numbers
        try:
            if not numbers.is_sure:
                return column.cast("int64")
            if numbers.mark == ".":
                return column.cast("float64")
            if not compute.any(compute.match_substring(column, ".")).as_py():
                return compute.replace_substring(column, ",", ".").cast("float64")
        except ValueError:
            pass  # the fast casts failed, so each distinct cell is parsed in Python
        encoded = compute.utf8_trim_whitespace(column).dictionary_encode()
        cells = encoded.dictionary.to_pylist()
        if not numbers.is_sure:
            numbers = self._numbers = Numbers(cells, self._separator)
        values = []
        for code, cell in enumerate(cells):
            try:
                word = cell.casefold()
                values.append(WORDS[word] if word in WORDS else numbers.read(cell, ""))
            except InputError as error:  # the row is found only now, since that is slow
                row = self.row_name(first + compute.index(encoded.indices, code).as_py())
                raise InputError(f"{row}, column {name},{error}") from None
        return self._arrow.array(values, "float64").take(encoded.indices)
