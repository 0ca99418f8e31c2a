"""A file's non-empty rows and columns, indexed by line number."""

import csv
import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbandits.contexts.base import MOST_FEATURES
from jaxbandits.contexts.finite import MOST_ENTRIES, MOST_POINTS
from jaxbandits.data import dialects, formats
from jaxbandits.support import checks

LARGEST_FILE, LARGEST_WORKBOOK = 2 * 2**30, 100 * 2**20
MOST_ROWS = MOST_POINTS
HEAD = 1000  # lines, from which a file's form is told


@dataclasses.dataclass
class File:
    """Lines count from 1, and columns from 0. The arguments are those of `from_csv`."""

    path: Path
    separator: str | None
    skip_rows: int
    skip_footer: int
    encoding: str
    sheet: str | None

    def __post_init__(self) -> None:
        checks.whole_number("skip_rows", self.skip_rows, 0)
        checks.whole_number("skip_footer", self.skip_footer, 0)
        path, mark = self.path, self.separator
        self.is_workbook = path.suffix.lower() in formats.WORKBOOKS
        if path.stat().st_size > (most := LARGEST_WORKBOOK if self.is_workbook else LARGEST_FILE):
            raise ValueError(
                f"{path} is past the limit of {most // 2**20:,} MiB. Use a sample of its rows."
            )
        if self.is_workbook:
            return
        if self.sheet is not None:
            raise ValueError(f"sheet is for a workbook, but {path} is not an .xlsx file.")
        if mark is not None and not (isinstance(mark, str) and len(mark) == 1):
            raise ValueError(f"separator must be one character, got {mark!r}.")
        whole_lines = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "usecols": [0], "nrows": HEAD}
        lines = formats.csv_cells(path, self.encoding, skiprows=self.skip_rows, **whole_lines)[0]
        dialects.refuse_other_formats(path, list(lines))
        self.separator = mark or dialects.separator(path, list(lines))
        self._width = len(first := self._read(nrows=1).iloc[0])
        self._refuse_large(1, self._width)
        if mark and self._width == 1:
            self._refuse_other_separator(first.iloc[0])

    def _refuse_other_separator(self, cell: str) -> None:
        found = dialects.separator(self.path, [cell])
        if found in cell and found not in (self.separator, dialects.BLANKS):
            raise ValueError(
                f"{self.path} starts with {cell[:60]!r}, which is a single column. Set "
                f"separator={dialects.written(found)}, or skip_rows if that line is a title."
            )

    def _read(self, skipped: int = 0, **options: Any) -> pd.DataFrame:
        is_padded = self.separator == dialects.BLANKS
        options["sep"] = r"\s+" if is_padded else self.separator
        options["skiprows"] = skipped or self.skip_rows
        options["skipinitialspace"] = not is_padded  # or quotes after a space stay in the cell
        return formats.csv_cells(self.path, self.encoding, **options)

    def _lines(self, count: int, skipped: int = 0, **options: Any) -> pd.DataFrame:
        """Reads `count` lines, with a spare column in case they end with a separator."""
        names = range(self._width + 1)
        return self._read(skipped, names=names, nrows=count, skip_blank_lines=False, **options)

    def _refuse_large(self, rows: int, width: int) -> None:
        if rows > MOST_ROWS or width > 2 * MOST_FEATURES or rows * width > MOST_ENTRIES:
            raise ValueError(
                f"{self.path} is past the limit of {MOST_ROWS:,} rows, {2 * MOST_FEATURES:,} "
                f"columns and {MOST_ENTRIES:,} cells. Use a part of it."
            )

    @property
    def _most_rows(self) -> int:
        return min(MOST_ROWS, MOST_ENTRIES // self._width) + 1

    def text(self, decimal: str = ".") -> pd.DataFrame:
        """Every cell as text. A workbook's numbers are written with that `decimal` mark."""
        if self.is_workbook:
            options = {"skiprows": self.skip_rows, "nrows": MOST_ROWS + 1}
            cells = formats.workbook_cells(self.path, self.sheet, decimal, **options)
            self._width = cells.shape[1]
        else:
            cells = self._lines(self._most_rows)
        return self._tidied(cells, self.skip_rows, self.skip_footer)

    def head(self) -> pd.DataFrame | None:
        """The first lines as text, if many more follow."""
        if self.is_workbook or self.skip_footer or len(cells := self._lines(HEAD)) < HEAD:
            return None
        return self._tidied(cells, self.skip_rows, 0)

    def body(self, line: int, numerical: Collection[int], decimal: str) -> pd.DataFrame | None:
        """The rows from `line` on, with the `numerical` columns as floats.

        Reading those columns as text would be slow and large. The result is None if one of them
        holds anything but numbers and empty cells.
        """
        types = {k: float if k in numerical else str for k in range(self._width + 1)}
        empty = dict.fromkeys(numerical, [""])
        gaps = {"na_filter": True, "keep_default_na": False, "na_values": empty}
        try:
            cells = self._lines(self._most_rows, line - 1, dtype=types, decimal=decimal, **gaps)
        except ValueError:
            return None
        return self._tidied(cells, line - 1, 0)

    def _tidied(self, cells: pd.DataFrame, above: int, footer: int) -> pd.DataFrame:
        self._refuse_large(len(cells), self._width)
        cells.index = pd.RangeIndex(len(cells), name="line") + above + 1
        for k in cells.select_dtypes(exclude="number"):
            cells[k] = cells[k].fillna("").str.strip()
        filled = cells.notna() & (cells != "")
        kept = filled.index[filled.any(axis=1)][: -footer or None]
        if len(kept) < len(cells):
            cells, filled = cells.loc[kept], filled.loc[kept]
        if (is_long := filled.iloc[:, self._width :].any(axis=1)).any():
            raise formats.ragged(self.path, f"line {is_long.idxmax()} is longer than the first")
        if self.separator == dialects.BLANKS and (is_short := ~filled[self._width - 1]).any():
            raise ValueError(
                f"{self.path}: line {is_short.idxmax()} is shorter than the first, and blanks do "
                "not show which of its cells is empty. Write NA there."
            )
        return cells.loc[:, filled.any()]
