"""Turns an environment's table into one for each combination of its sweep."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from jaxbandits.experiments.schema import EnvironmentTable, ExperimentFile
from jaxbandits.runner.arguments import MOST_ENVIRONMENTS
from jaxbandits.support import text

MOST_RUNS = 20_000
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def refuse_huge(file: ExperimentFile) -> None:
    def size(axes: Any) -> int:
        if not isinstance(axes, dict):
            return 1
        return math.prod(len(values) for values in axes.values() if isinstance(values, list))

    def points(table: dict[str, Any]) -> int:
        return count if isinstance(count := table.get("search"), int) else size(table.get("grid"))

    cells = len(file.tunings) * sum(size(table.sweep) for table in file.environments)
    runs = cells * sum(map(points, file.learners.values()))
    if cells > MOST_ENVIRONMENTS or runs > MOST_RUNS:
        raise ValueError(
            f"The sweeps and grids give {cells:,} environments and {runs:,} runs, past the limits "
            f"of {MOST_ENVIRONMENTS} and {MOST_RUNS:,}. Use fewer values, or several files."
        )


def expanded(table: EnvironmentTable) -> Iterator[tuple[dict[str, Any], EnvironmentTable]]:
    """Each combination's values, and the table with them in place of "{key}"."""
    parts = table.model_dump(exclude={"name", "sweep"})
    for key in table.sweep:
        if key != "horizon" and f"'{{{key}}}'" not in str(parts):
            raise ValueError(f'sweep has the key {key!r}, but no value is written as "{{{key}}}".')
    for combination in itertools.product(*table.sweep.values()):
        values = dict(zip(table.sweep, combination, strict=True))
        horizon = {"horizon": values["horizon"]} if "horizon" in values else {}
        yield values, table.model_copy(update=_filled(parts, values) | horizon)


def _filled(value: Any, values: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(one, values) for key, one in value.items()}
    if isinstance(value, list):
        return [_filled(one, values) for one in value]
    if not (isinstance(value, str) and (match := _PLACEHOLDER.fullmatch(value))):
        return value
    if match[1] not in values:
        raise ValueError(f"{value!r} is not a key of sweep. {text.nearest(match[1], values)}")
    return values[match[1]]
