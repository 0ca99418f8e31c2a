"""Detects a text file's column separator from its first lines, or that the file is not a table."""

import csv
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

_SEPARATORS = ",;\t|"
BLANKS = " "  # as a separator, any run of spaces and tabs

_PAIR = r"[^\s:|,;]+:[-+.\deE]+"
_VOWPAL = (
    "rows = pandas.Series(open(path)).str.partition('|'); x = pandas.DataFrame([{f.split(':')[0]: "
    "float((f + ':1').split(':')[1]) for f in r.replace('|', ' ').split()} for r in rows[2]])"
    ".fillna(0); env = jb.data."
)
_OTHER_FORMATS = [
    (
        "an ARFF file",
        r"(?i)@relation\b.*",
        "x = pandas.DataFrame(scipy.io.arff.loadarff(path)[0]); "
        "env = jb.data.from_labels(x, x.columns[-1])",
    ),
    (
        "a LIBSVM file",
        r"[-+.,\deE]+( +qid:\d+)?(\s+\d+:[-+.\deE]+)+(\s+#.*)?",
        "env = jb.data.from_labels(*sklearn.datasets.load_svmlight_file(path))",
    ),
    (
        "a Vowpal Wabbit log",
        r"\d+:[-+.\deE]+:[.\deE-]+ *('\S* *)?\|.*",
        _VOWPAL
        + "from_log(x, *rows[0].str.extract(r'(\\d+):(\\S+):(\\S+)').astype(float).T.values)",
    ),
    (
        "a Vowpal Wabbit file",
        rf"[-+.\d]+( +[^\s|]+)* *\|(.*\s)?{_PAIR}(\s.*)?|[-+.\d]+ +\|\w* +[^\s|]+ +[^\s|][^|]*",
        _VOWPAL + "from_labels(x, rows[0].str.split().str[0])",
    ),
]


def refuse_other_formats(path: Path, lines: Sequence[str]) -> None:
    first = next((line.strip() for line in lines if not re.match(r"\s*([%#]|$)", line)), "")
    for name, pattern, code in _OTHER_FORMATS:
        if re.fullmatch(pattern, first):
            raise ValueError(f"{path} is {name}, and not CSV. This line loads it:\n    {code}")


def separator(path: Path, lines: Sequence[str]) -> str:
    """The separator that gives the first line and most others the same number of columns."""
    lines = [line for line in lines if line.strip()] or [""]

    def widths(mark: str) -> list[int]:
        spaced = [line.replace("\t", " ").strip() for line in lines] if mark == BLANKS else lines
        return [*map(len, csv.reader(spaced, delimiter=mark, skipinitialspace=True))] or [0]

    def fits(mark: str) -> bool:
        first, *others = widths(mark)
        usual = statistics.median_low(others or [first])
        return min(first, usual) > 1 and abs(first - usual) <= 1  # a line may end with one

    if len(found := [*filter(fits, _SEPARATORS)]) > 1:
        choices = " or ".join(f"separator={written(mark)}" for mark in found)
        raise ValueError(f"{path} can be split into columns in more than one way. Set {choices}.")
    if found:
        return found[0]
    if fits(BLANKS) and not re.search("[,;] ", lines[-1]):
        return BLANKS
    # A title may stand above the table, and reading it will then say so.
    return max(_SEPARATORS, key=lambda mark: statistics.median_low(widths(mark)))


def written(mark: str) -> str:
    return '"{}"'.format(mark.replace("\t", r"\t"))
