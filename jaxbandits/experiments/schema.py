"""The keys of an experiment file, format 1."""

from typing import Any, Literal

import pydantic

from jaxbandits.support import labels, text

FORMAT = 1
TUNING_KEYS = "grid", "search"  # those of a learner's table that are not its arguments

Part = dict[str, Any]
"""A table whose `kind` names a class, and whose other keys are its arguments."""

_OWN_METRICS = {"stopping_times": "stopping_time", "shares": "pulls", "errors": "error"}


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
    horizon: pydantic.StrictInt | pydantic.StrictFloat | None = None
    sweep: dict[str, pydantic.conlist(Any, min_length=1)] = {}  # type: ignore[valid-type]
    contexts: Part | None = None
    actions: Part | None = None
    losses: Part | None = None
    instance: Part | None = None
    data: Part | None = None
    rescale: bool = False
    delay: Any = None
    available: Any = None
    feedback: str | Part | None = None
    cost: Part | None = None
    metrics: dict[str, Part] | None = None
    stop: str | None = None

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> "EnvironmentTable":
        keys = "contexts", "actions", "losses", "instance", "data"
        given = [key for key in keys if getattr(self, key) is not None]
        if given not in (["contexts", "actions", "losses"], ["instance"], ["data"]):
            raise ValueError(
                "give contexts, actions and losses; or instance; or data. Found: "
                f"{', '.join(given) or 'none'}."
            )
        return self


class FigureTable(_Table):
    name: str
    kind: Literal[
        "curves", "boxes", "scaling", "heatmap", "sensitivity", "stopping_times", "shares", "errors"
    ] = "curves"
    title: str | None = None
    metric: str = "regret"
    learners: list[str] | None = pydantic.Field(default=None, min_length=1)
    environments: list[str] | None = pydantic.Field(default=None, min_length=1)
    tuning: str | None = None
    x: str | None = None
    log: bool = False
    bounds: bool = False
    columns: pydantic.PositiveInt = 3

    @property
    def along(self) -> str | None:
        """The swept key whose cells share a panel, if any do."""
        return {"scaling": self.x, "errors": "horizon"}.get(self.kind)

    @property
    def needs_complexity(self) -> bool:
        return self.kind in ("stopping_times", "shares")

    def file_names(self) -> list[str]:
        return [f"{text.for_file_name(self.name)}.{suffix}" for suffix in ("png", "pdf")]


class ExperimentFile(_Table):
    format: int
    title: str = ""
    horizon: pydantic.StrictInt | pydantic.StrictFloat
    seeds: pydantic.StrictInt | list[int]
    search_seeds: pydantic.PositiveInt | None = None
    record: int | list[int] = 100
    traces: bool = False
    precision: Literal["auto", "float32", "float64"] = "auto"
    tunings: list[Literal["theory", "published", "sqrt"]] = pydantic.Field(
        default=["theory"], min_length=1
    )
    baseline: str | None = None
    metric: str = "regret"
    environments: list[EnvironmentTable] = pydantic.Field(min_length=1)
    learners: dict[str, Part] = pydantic.Field(min_length=1)
    figures: list[FigureTable] = pydantic.Field(default=[], max_length=100)
    math: bool = False

    def is_tuned(self, label: str) -> bool:
        return any(key in self.learners[label] for key in TUNING_KEYS)

    def label(self, given: str) -> str:
        """A learner's label, an environment's name or a title, as it is to be shown."""
        return labels.Math(given) if self.math else given

    @pydantic.model_validator(mode="after")
    def _figures_follow_the_metric(self) -> "ExperimentFile":
        for i, figure in enumerate(self.figures):
            if "metric" not in figure.model_fields_set:
                metric = _OWN_METRICS.get(figure.kind, self.metric)
                self.figures[i] = figure.model_copy(update={"metric": metric})
        return self


def validated(given: dict[str, Any]) -> ExperimentFile:
    """The checked file, or an error with a line for each faulty key."""
    if (found := given.get("format", FORMAT)) != FORMAT:
        fix = "A higher number needs a newer jaxbandits."
        if isinstance(found, str):
            fix = "Write it without quotes."
        raise ValueError(f"format is {found!r}, and this release reads format = {FORMAT}. {fix}")
    try:
        return ExperimentFile.model_validate(given)
    except pydantic.ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'top level'}: "
            f"{fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        ]
        raise ValueError("\n".join(faults[:10])) from None
