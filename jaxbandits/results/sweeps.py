"""Turns the environments of a sweep into its dimensions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbandits.results import summaries
from jaxbandits.results.measurements import Measurements
from jaxbandits.results.records import values_as_text
from jaxbandits.support import text
from jaxbandits.support.lazy import pd, xr

Points = Mapping[str, dict[str, Any]]
"""The swept values of each environment, with the last name varying fastest. Empty for no sweep."""


def axes(points: Points) -> dict[str, list[Any]]:
    names = next(iter(points.values()), {})
    return {name: list(dict.fromkeys(one[name] for one in points.values())) for name in names}


def unstacked(array: Any, points: Points) -> Any:
    """An array or a dataset, with the sweep's dimensions in place of `environment`."""
    if array is None or not points:
        return array
    values = axes(points)
    places = np.arange(len(points)).reshape(list(map(len, values.values())))
    labelled = xr.DataArray(places, values, list(values))
    return array.isel(environment=labelled).drop_vars("environment")


def with_levels(table: pd.DataFrame, points: Points) -> pd.DataFrame:
    """A table, with the sweep's levels in place of `environment`."""
    if not points:
        return table
    rows = table.index.to_frame(index=False)
    swept = pd.DataFrame([points[name] for name in rows.pop("environment")])
    renamed = table.rename(columns={name: f"{name}_" for name in swept})
    return renamed.set_axis(pd.MultiIndex.from_frame(pd.concat([swept, rows], axis=1)))


def against(
    parts: Mapping[Any, Measurements], points: Points, name: str, metric: str, confidence: float
) -> dict[Any, pd.DataFrame]:
    """A table of `summaries.scaling` along `name`, for each combination of the other values."""
    if name not in (swept := axes(points)):
        raise ValueError(f"The sweep has no dimension {name!r}. {text.nearest(name, swept)}")
    panels: dict[Any, dict[Any, Measurements]] = {}
    for environment, point in points.items():
        others = {key: value for key, value in point.items() if key != name}
        panels.setdefault(values_as_text(others) or None, {})[point[name]] = parts[environment]
    return {title: summaries.scaling(one, metric, confidence) for title, one in panels.items()}
