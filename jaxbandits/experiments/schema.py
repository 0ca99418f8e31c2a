"""The keys of an experiment file, format 1."""

from typing import Any, Literal

import pydantic

from jaxbandits import text

FORMAT = 1

Part = dict[str, Any]
"""A table whose `kind` names a class, and whose other keys are its arguments."""


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {text.nearest(key, cls.model_fields)}")
        return given


class EnvironmentTable(_Table):
    name: str | None = None
    contexts: Part
    actions: Part
    losses: Part


class FigureTable(_Table):
    name: str
    kind: Literal["curves", "boxes"] = "curves"
    title: str | None = None
    metric: Literal["regret", "hindsight_regret", "loss"] = "regret"
    learners: list[str] | None = pydantic.Field(None, min_length=1)
    tuning: str | None = None
    log: bool = False
    columns: pydantic.PositiveInt = 3


class ExperimentFile(_Table):
    format: int
    title: str = ""
    horizon: int
    seeds: int | list[int]
    record: int | list[int] = 100
    tunings: list[Literal["theory", "published", "sqrt"]] = pydantic.Field(["theory"], min_length=1)
    environments: list[EnvironmentTable] = pydantic.Field(min_length=1)
    learners: dict[str, Part] = pydantic.Field(min_length=1)
    figures: list[FigureTable] = []


def validated(given: dict[str, Any]) -> ExperimentFile:
    """The checked file, or an error with a line for each faulty key."""
    if given.get("format") != FORMAT:
        raise ValueError(
            f"the first line must be `format = {FORMAT}`; found {given.get('format', 'none')!r}. "
            "A higher number needs a newer jaxbandits."
        )
    try:
        return ExperimentFile.model_validate(given)
    except pydantic.ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'top level'}: "
            f"{fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        ]
        raise ValueError("\n".join(faults[:10])) from None
