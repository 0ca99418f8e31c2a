"""A study's numbers as xarray's labelled arrays."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.metrics import TRACE
from jaxbandits.results.measurements import Measurements
from jaxbandits.results.records import HISTORY, INSTANCE, METRICS
from jaxbandits.support.labels import Math
from jaxbandits.support.lazy import xr


def curves(measured: Measurements, name: str) -> xr.DataArray:
    array = _on_grid(measured, METRICS + name, "round").assign_coords(round=measured.rounds)
    return array.rename(name.removeprefix(TRACE)).assign_attrs(_of_log(measured))


def _of_log(measured: Measurements) -> dict[str, bool]:
    return {"replayed": True} if measured.log_rounds else {}


def kept_curves(measured: Measurements, metric: str) -> xr.DataArray | None:
    """Those of a metric, if this environment has it."""
    if metric not in measured.metrics:
        return None
    if metric == "loss_per_round":
        rounds = np.fmin(measured.rounds, curves(measured, "stopping_time"))
        return (curves(measured, "loss") / rounds).rename(metric).assign_attrs(_of_log(measured))
    return curves(measured, measured.name_of(metric, allows_arrays=True)).rename(metric)


def final(measured: Measurements, metric: str) -> xr.DataArray | None:
    found = kept_curves(measured, metric)
    return None if found is None else found.isel(round=-1, drop=True)


def instance(measured: Measurements, name: str) -> xr.DataArray | None:
    """One array of what each seed drew from a `Prior`. All runs that have it agree."""
    key = INSTANCE + name
    if not (found := [one.arrays[key] for one in measured.records if key in one.arrays]):
        return None
    dims = ["seed", *_axes(name, found[0].ndim - 1)]
    return xr.DataArray(functools.reduce(np.fmax, found), {"seed": measured.seeds}, dims, name)


def _axes(name: str, count: int) -> list[str]:
    return [f"{name}_{i}" for i in range(count)]


def stacked(parts: Mapping[Any, Any]) -> Any:
    """Each environment's array or dataset along a first dimension, with NaN where one has less.

    None stands for a part that has nothing. The one part of a plain study is given as it is.
    """
    if None in parts:
        return parts[None]
    if not (found := {name: one for name, one in parts.items() if one is not None}):
        return None
    numbered = [
        one.assign_coords({x: np.arange(n) for x, n in one.sizes.items() if x not in one.coords})
        for one in found.values()
    ]
    whole = xr.concat(numbered, "environment", join="outer")
    whole.attrs |= {"partial": True} if any(one.attrs.get("partial") for one in numbered) else {}
    return whole.assign_coords(environment=list(found)).reindex(environment=list(parts))


def traces(measured: Measurements) -> xr.Dataset:
    names = measured.kept(METRICS + TRACE)
    return xr.Dataset({name: curves(measured, TRACE + name) for name in names})


def history(measured: Measurements) -> xr.Dataset | None:
    def axes(name: str) -> tuple[str, ...]:
        if name != "context":
            return ("sub_action",)
        per_arm = any(np.ndim(one.arrays.get(HISTORY + name, ())) == 4 for one in measured.records)
        return ("sub_action", "feature") if per_arm else ("feature",)

    arrays = {
        name: _on_grid(measured, HISTORY + name, "round", *axes(name))
        for name in measured.kept(HISTORY)
    }
    return xr.Dataset(arrays, {"round": np.arange(1, measured.rounds[-1] + 1)}) if arrays else None


def by_run(measured: Measurements, metric: str, learners: Sequence[str] | None) -> xr.DataArray:
    found = measured.curves(metric, learners)
    axes = {"learner": found.learners, "seed": measured.seeds, "round": found.rounds}
    maths = [name for name in found.learners if isinstance(name, Math)]
    attrs: dict[str, Any] = {"partial": found.partial} | ({"labels": maths} if maths else {})
    attrs |= {"survivors": True} if measured.of_survivors else {}
    attrs |= {"is_rate": True} if found.is_rate else {}
    records = dict(zip(measured.names, measured.records, strict=True))
    name = measured.name_of(metric)
    values = np.reshape(
        [measured.sound(records[one], name) for one in found.learners], found.values.shape
    )
    return xr.DataArray(values, axes, list(axes), name=metric, attrs=attrs | _of_log(measured))


def _on_grid(measured: Measurements, name: str, *last_axes: str) -> xr.DataArray:
    """The records' arrays of that name, with a dimension for each grid axis."""
    axes: dict[str, dict[Any, int]] = {"learner": {}}  # the place of each value on each axis
    for run in measured.runs:
        for axis, value in run.place.items():
            places = axes.setdefault(axis, {})
            places.setdefault(value, len(places))
    pairs = zip(measured.runs, measured.records, strict=True)
    found = [(run, record.arrays[name]) for run, record in pairs if name in record.arrays]
    like = found[0][1] if found else measured.raw(measured.records[0], name)
    dtype = np.result_type(like, *(array for _, array in found))
    values = np.full((*map(len, axes.values()), *like.shape), np.nan, dtype)
    for run, array in found:
        own = run.place
        place = (axes[axis][own[axis]] if axis in own else slice(None) for axis in axes)
        values[tuple(place)] = array
    labels = {axis: list(places) for axis, places in axes.items()} | {"seed": measured.seeds}
    others = _axes(name.removeprefix(METRICS), values.ndim - len(labels) - len(last_axes))
    return xr.DataArray(values, labels, [*labels, *last_axes, *others])
