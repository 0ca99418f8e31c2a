"""The cells of a CSV file, a zip or a workbook as text, through pandas."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pandas as pd

from jaxbandits.support import text

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def csv_cells(path: Path, encoding: str, **options: object) -> pd.DataFrame:
    try:
        with _unzipped(path) as source:
            # With low_memory, a long row that starts a chunk is cut short in silence.
            as_text = {"header": None, "dtype": str, "na_filter": False, "low_memory": False}
            return pd.read_csv(source, encoding=encoding, **as_text | options)
    except UnicodeError:
        raise ValueError(
            f'{path} is not {encoding} text. Set encoding, such as "cp1252" or "utf-16", or save '
            "it as CSV UTF-8."
        ) from None
    except pd.errors.ParserError as error:
        raise ragged(path, str(error).strip()) from None
    except (ValueError, LookupError, *_DAMAGE) as error:
        raise ValueError(f"{path} cannot be read as CSV: {error}") from None


def ragged(path: Path, detail: str) -> ValueError:
    return ValueError(
        f"{path} has rows of different lengths ({detail}). Set skip_rows if a title stands above "
        "the header, or separator if the columns are split otherwise. A number with a thousands "
        "or decimal comma needs quotes."
    )


@contextlib.contextmanager
def _unzipped(path: Path) -> Iterator[Path | IO[bytes]]:
    """pandas opens compressed files, but not a zip to which macOS has added hidden files."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with zipfile.ZipFile(path) as archive:
        names = [one for one in archive.namelist() if one.rpartition("/")[2][:1] not in ("", ".")]
        if len(names) != 1:
            raise ValueError(f"it holds {names[:10]}, not one file. Unzip the one that you mean.")
        with archive.open(names[0]) as member:
            yield member


def workbook_cells(path: Path, sheet: str | None, decimal: str, **options: object) -> pd.DataFrame:
    """Numbers are written with the `decimal` mark, with which they will be read."""
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, **options)
    except Exception as error:  # the readers raise all kinds
        fix = 'Run pip install "jaxbandits[excel]" for .xlsx, or save it as CSV.'
        raise ValueError(
            f"{path} cannot be read as an Excel workbook: {error} "
            f"{fix if isinstance(error, ImportError) else 'Save it again, or as CSV.'}"
        ) from None
    if sheet is None:
        filled = [name for name, cells in sheets.items() if not cells.empty] or list(sheets)[:1]
        if len(filled) > 1:
            raise ValueError(f"{path} has data on the sheets {filled}. Set sheet to one's name.")
        sheet = filled[0]
    if sheet not in sheets:
        raise ValueError(f"{path} has no sheet {sheet!r}. {text.nearest(str(sheet), sheets)}")

    def written(cell: object) -> str:
        if pd.isna(cell):  # such as #DIV/0!, which must not pass for an empty cell
            return "#N/A"
        return str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)

    return sheets[sheet].map(written)
