"""Plays a family's candidates side by side."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxbandits.adversary.families import Family
from jaxbandits.game import regret
from jaxbandits.game.precision import Precision
from jaxbandits.gradients.tuning import FIRST_TRAINING_SEED
from jaxbandits.identity import parts
from jaxbandits.learners import Learner
from jaxbandits.results import faults
from jaxbandits.results.measurements import Measurements
from jaxbandits.runner import schedule
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.program import code_unchanged
from jaxbandits.runner.study import Study
from jaxbandits.support.alerts import warn
from jaxbandits.support.lazy import pd

_VARYING = "env.losses.", "problem.bounds."


class Trial:
    """No seed is played in two calls of `regrets`."""

    def __init__(
        self,
        family: Family,
        learner: Learner,
        horizon: int,
        metric: str | None,
        placement: Placement,
        precision: Precision = "auto",
    ) -> None:
        self.family, self.learner, self.horizon = family, learner, horizon
        self.placement, self.precision, self._asked = placement, precision, metric
        middle = self._study(family.at(np.full(family.size, 0.5)), range(1))
        self.metric = metric or regret.main_metric(middle.env)
        self.sign = middle.env.sign(metric)
        middle.require_metric(self.metric)
        self.failed, self.first_failure, self._next_seed = 0, "", FIRST_TRAINING_SEED
        self._shares_code = self._code_is_fixed()

    def _code_is_fixed(self) -> bool:
        """Parameters may reach a user's losses through a closure or a global, and not as arrays."""
        ends = [self.family.at(np.full(self.family.size, share)) for share in (0.3, 0.7)]
        if not parts.user_defined(self.family.environment(ends[0])):
            return True
        first, second = (self._study(one, range(1)).jobs[0].setup.program for one in ends)
        return first == second

    def tracing_once(self) -> contextlib.AbstractContextManager[None]:
        return code_unchanged() if self._shares_code else contextlib.nullcontext()

    def regrets(self, parameters: list[dict[str, Any]], count: int) -> pd.DataFrame:
        """A row for each, and a column for each of so many new seeds. A failed one is NaN."""
        seeds = range(self._next_seed, self._next_seed + count)
        self._next_seed = seeds.stop
        batches = [parameters] if self._shares_code else [[one] for one in parameters]
        finals = [row for batch in batches for row in self._played(batch, seeds)]
        self.failed += int(np.isnan(np.array(finals)).sum())
        return pd.DataFrame(finals)

    def _played(
        self, parameters: list[dict[str, Any]], seeds: range
    ) -> Iterator[Float[np.ndarray, " seeds"]]:
        first = self._study(parameters[0], seeds)
        manifests, jobs = [first.manifest], [first.jobs[0]]
        for one in parameters[1:]:
            losses = self.family.sibling(first.env, one)
            study = self._study(one, seeds) if losses is None else first
            manifests.append(study.manifest)
            jobs.append(study.jobs[0] if losses is None else study.jobs[0].with_losses(losses))
        schedule.run(jobs, self.placement)
        for one, manifest, job in zip(parameters, manifests, jobs, strict=True):
            measured = Measurements(manifest, [job.record], of_survivors=True)
            if measured.partial:
                raise RuntimeError(f"At {one}, {next(faults.failures(measured))}")
            if not self.first_failure and measured.failed_seeds():
                self.first_failure = f"The first was at {one}. {next(faults.failures(measured))}"
            yield measured.at_least(job.record, measured.name_of(self.metric))

    def _study(self, parameters: dict[str, Any], seeds: range) -> Study:
        env = self.family.environment(parameters).measuring(self._asked)
        return Study(env, self.learner, self.horizon, seeds, 1, _VARYING, self.precision)

    def warn_of_failures(self) -> None:
        if self.failed:
            warn(
                f"In the search, {self.failed:,} seeds failed, so their candidates were passed "
                f"over. {self.first_failure}"
            )
