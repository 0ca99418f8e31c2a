"""The parts of a bandit problem, checked against one another."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Contexts
from jaxbandits.costs import Additive, Cost
from jaxbandits.feedback import FeedbackModel, FullInformation, SemiBandit, Sum
from jaxbandits.game import complexity, delays, probes, regimes, sleep
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.kernels.randomness import seed_number
from jaxbandits.losses import LossProcess
from jaxbandits.losses.base import first_state
from jaxbandits.losses.log import BY_BLOCK, TREND, Log
from jaxbandits.losses.scaled import Scaled, scaled_contexts
from jaxbandits.metrics import COMPARATOR, TRACE, Metric
from jaxbandits.problem import Problem
from jaxbandits.support import checks, parameters, text
from jaxbandits.support.closures import opened

LONGEST_HORIZON = 2_000_000_000  # rounds are counted in 32 bits
MOST_COMPARATOR_ENTRIES = 2**21
FEWER_PHASES = (
    "The losses change too, so the best policy needs a sum of Θ for each of those values. Make "
    "fewer by rounding the probabilities, as in jnp.round(p, 1)."
)
_TRIED_CONTEXTS = 256
_NAMED_FEEDBACK = {"semi": SemiBandit(), "full": Sum(), "full_information": FullInformation()}
_TAKEN_NAMES = {
    *text.METRIC_NAMES,
    *(COMPARATOR, BY_BLOCK, TREND, "environment", "learner", "seed", "round"),
}

Stop = Callable[[Mapping[str, Array]], Any]


class Environment(eqx.Module):
    """A bandit problem: each round shows a context, takes an action, and charges for its losses.

    Args:
        contexts: The distribution of the contexts.
        actions: The action set.
        losses: The process that gives each sub-action's loss in each round.
        feedback: What the learner sees after a round: a model from `jb.feedback`. "semi" is short
            for `SemiBandit()`, "full" for `Sum()`, and "full_information" for `FullInformation()`.
        about: Where the environment came from, such as how a data set was prepared.
        names: A name for each sub-action, if they have any.
        delay: By how many rounds feedback is late. For a random delay, a `range` to draw from
            uniformly, or a dict from delays to their probabilities.
        available: Each sub-action's probability of being awake, or a JAX function of the round,
            from 1, that gives them. Regret is then against the best action awake, and a round
            without any is skipped.
        cost: What an action costs: one from `jb.costs`. By default, the sum of its losses.
        metrics: What to measure beside the regrets, as a dict from names to `jb.metrics`.
        stop: A JAX function of the metrics so far, by their names. A seed ends after the first
            round in which it returns True.
        hindsight: Measure hindsight regret even where that is slow: with many contexts or
            sub-actions. Where it is cheap, it is measured in any case.
    """

    contexts: Contexts
    actions: ActionSet
    losses: LossProcess
    feedback: FeedbackModel
    about: str = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)
    delay: delays.Delay
    available: sleep.Probabilities | None
    cost: Cost
    metrics: dict[str, Metric]
    stop: Stop | None
    hindsight: bool
    at_most_one: ClassVar[tuple[str, ...]] = ("available",)

    def __init__(
        self,
        contexts: Contexts,
        actions: ActionSet,
        losses: LossProcess,
        feedback: str | FeedbackModel = "semi",
        about: str = "",
        names: tuple[str, ...] = (),
        delay: delays.GivenDelay = 0,
        available: sleep.Probabilities | None = None,
        *,
        cost: Cost | None = None,
        metrics: Mapping[str, Metric] | None = None,
        stop: Stop | None = None,
        hindsight: bool = False,
    ) -> None:
        self.contexts = checks.instance(
            "contexts", contexts, Contexts, "jb.contexts.Finite(points)"
        )
        self.actions = checks.instance("actions", actions, ActionSet, "jb.actions.MSets(K, m)")
        checks.instance("losses", losses, LossProcess, "jb.losses.Bernoulli(means)")
        self.feedback, self.metrics = _feedback(feedback, actions), _metrics(metrics)
        self.hindsight = checks.instance("hindsight", hindsight, bool, "True")
        cost = Additive() if cost is None else cost
        self.cost, self.stop = checks.instance("cost", cost, Cost, "jb.costs.Switching(1.0)"), stop
        if not (stop is None or callable(stop)):
            raise TypeError(f'stop must be a function like lambda m: m["loss"] > 9; got {stop!r}.')
        if contexts.per_arm and contexts.x_shape[0] != actions.K:
            raise ValueError(
                f"contexts has vectors for {contexts.x_shape[0]} sub-actions, and actions has K = "
                f"{actions.K}. Give ArmFeatures a row for each, of shape [K, d]."
            )
        if isinstance(getattr(losses, "process", None), Log):
            raise ValueError(
                f"{type(losses).__name__} cannot hold a log. Change the losses that from_log is "
                "given: for rewards r, give it 1 − r."
            )
        losses.check(contexts, actions)
        self.losses, self.about, self.names = losses.fitted_to(contexts, actions), about, names
        entries = math.prod(contexts.x_shape) * contexts.is_fresh + actions.K + 2
        self.delay = delays.checked(delay, 4 * entries)
        self.available = sleep.checked(available, actions.K)
        if available is not None and self.log is not None:
            raise ValueError(
                "On a log, give from_log the arms that could be chosen, as its argument available."
            )
        for name in self.extras.keys() - {"metrics"}:
            self.require_losses(f"An environment's {name}")
        if hindsight and not self.sums_by_context:
            raise ValueError(
                "hindsight=True needs finite contexts, an additive cost, and neither a log nor "
                "sleeping sub-actions. Leave it out."
            )

    def replace(self, **arguments: Any) -> "Environment":
        """The same environment with some of its arguments changed."""
        given = parameters.fields(self)
        for name in arguments.keys() - given.keys():
            raise TypeError(f"Environment has no argument {name!r}. {text.nearest(name, given)}")
        return Environment(**given | arguments)

    def measuring(self, *metrics: str | None) -> "Environment":
        """This environment, with any of these metrics that it leaves out by default."""
        return parameters.updated(self, hindsight=True) if "hindsight_regret" in metrics else self

    @property
    def extras(self) -> dict[str, Any]:
        """Those of `feedback`, `cost`, `metrics` and `stop` that can change a run's numbers."""
        usual = SemiBandit, Sum, Additive, type(None)
        given = {"feedback": self.feedback, "cost": self.cost, "metrics": self.metrics or None}
        return {
            k: one for k, one in (given | {"stop": self.stop}).items() if type(one) not in usual
        }

    def sign(self, metric: str | None) -> int:
        """−1 for a metric of which more is better, and otherwise 1."""
        return -1 if metric in self.metrics and self.metrics[metric].higher_is_better else 1

    def phase(self, problem: Problem) -> Callable[[Array], Array]:
        """If the problem has phases, a function that marks that of a round."""
        return functools.partial(sleep.phase, self.available, problem.phases)

    @property
    def log(self) -> Log | None:
        """The logged events, if this environment replays some."""
        return self.losses if isinstance(self.losses, Log) else None

    @property
    def sums_by_context(self) -> bool:
        """Whether each context has one best action, which follows from its summed losses."""
        is_listed = self.contexts.is_finite and self.log is None
        return is_listed and self.available is None and self.cost.is_additive

    @property
    def sleeps(self) -> bool:
        """Whether a round may lack some sub-actions."""
        return self.available is not None or (self.log is not None and self.log.offers is not None)

    def require_losses(self, who: str) -> None:
        """Refuse, in the name of `who`, a log."""
        if self.log is not None:
            raise ValueError(
                f"{who} needs a simulator, with the loss of every arm, and a log has only that of "
                "the arm played. Run learners on it with jb.simulate, and tune them with jb.grid."
            )

    @safe_jit.eagerly()
    def problem(self, horizon: int) -> Problem:
        """The part of this environment that a learner may know."""
        rounds = checks.whole_number("horizon", horizon, 1, LONGEST_HORIZON)
        self.contexts.require_current()
        self.contexts.require_rounds(rounds)
        problem = Problem(
            self.contexts,
            self.actions,
            float(rounds),
            self.losses.bounds(self.contexts, rounds),
            delays.longest(self.delay),
            self.sleeps,
            self._phases(rounds),
            self.cost,
            self.feedback.public(self.actions),
            self.losses.public(),
            self.losses.is_linear,
        )
        self.cost.check(problem.bounds.lowest, problem.bounds.highest)
        if problem.has_inadmissible_losses:
            _require_admissible_means(problem, self.losses)
        return problem

    def _phases(self, horizon: int) -> Float[np.ndarray, "phases K"] | None:
        size = math.prod(self.contexts.theta_shape(self.actions.K))
        is_summed = self.losses.is_linear and self.cost.is_additive and not self.losses.stationary
        most = is_summed * (MOST_COMPARATOR_ENTRIES // size)
        phases = sleep.distinct_probabilities(self.available, horizon, most)
        if phases is None or not is_summed or len(phases) == 1:
            return None
        if len(phases) > most:
            raise ValueError(f"available takes over {most:,} different values. {FEWER_PHASES}")
        return phases

    def describe(self, horizon: int, seed: int = 0) -> regimes.Regime:
        """The regime, the smallest gap, the corruption spent, L* and Λ*."""
        self.require_losses("describe")
        checks.fixed("An environment that is to be described", opened(self))
        number = jnp.asarray(seed_number(seed))
        if self.available is not None or not self.cost.is_additive:
            raise ValueError(
                "These quantities assume additive costs, and that every action is awake. Leave "
                "out cost and available, or simulate BestPolicy and read result.loss."
            )
        with jax.default_matmul_precision("highest"):
            return regimes.describe(self.problem(horizon), self.losses, number)

    def complexity(self) -> complexity.Complexity:
        """For best-arm identification: T*, the optimal weights w*, and the lower bound.

        The losses must be Bernoulli or Gaussian, with fixed means. On arm features they must be
        Gaussian, and the learner is taken to know that the means are linear.

        >>> import jaxbandits as jb
        >>> found = jb.instances.gaussian_arms([0, 1]).complexity()
        >>> round(found.time, 6), round(found.lower_bound(delta=0.01))
        (8.0, 36)
        """
        self.require_losses("complexity")
        checks.fixed("An environment whose complexity is wanted", opened(self))
        if self.extras.keys() & {"feedback", "cost"} or self.sleeps:
            raise ValueError(
                "complexity is that of a plain bandit, and is not known for duels, cascades, or "
                "any other environment that was given feedback=, cost= or available=."
            )
        return complexity.of(self.problem(1), self.losses)

    def rescaled(self, horizon: int) -> "Environment":
        """This environment with ‖x‖, ‖θ‖ and the losses at most 1, as Kuroki et al. assume.

        Every loss, and so every regret, is divided by the new environment's `losses.loss_divisor`.
        Infinite loss bounds are refused.
        """
        self.require_losses("rescaled")
        checks.fixed("An environment that is to be rescaled", opened(self))
        if "cost" in self.extras:
            raise ValueError("rescaled cannot scale a cost. Rescale first, and then replace it.")
        bounds, norm = self.problem(horizon).bounds, max(1.0, self.contexts.max_norm)
        bounds.require_finite_range("rescaled")
        bounds.require_finite_column_norm("rescaled")
        divisor = max(1.0, bounds.magnitude, norm * bounds.column_norm)
        about = f"{self.about} Contexts were divided by {norm:.6g}, and losses by {divisor:.6g}."
        losses = Scaled(self.losses, self.contexts, norm, divisor)
        contexts = scaled_contexts(self.contexts, norm)
        return self.replace(contexts=contexts, losses=losses, about=about.strip())


def _feedback(given: Any, actions: ActionSet) -> FeedbackModel:
    if isinstance(given, str):
        given = _NAMED_FEEDBACK[checks.one_of("feedback", given, tuple(_NAMED_FEEDBACK))]
    checks.instance("feedback", given, FeedbackModel, "jb.feedback.FullInformation()")
    if isinstance(kinds := given.kinds_on(actions), str):
        raise TypeError(f'The kinds of feedback must be a tuple: write kinds = ("{kinds}",).')
    return given


def _metrics(given: Any) -> dict[str, Metric]:
    example = "jb.metrics.Sum(lambda step: step.action)"
    metrics = checks.instance("metrics", given or {}, Mapping, f'{{"pulls": {example}}}')
    for name, metric in metrics.items():
        if not (isinstance(name, str) and name) or name in _TAKEN_NAMES or name.startswith(TRACE):
            raise ValueError(f"metrics cannot use the name {name!r}. Give it a text of your own.")
        checks.instance(f"metrics[{name!r}]", metric, Metric, example)
    return dict(metrics)


def _mean_losses(problem: Problem, losses: LossProcess) -> Float[Array, "contexts K"]:
    def means(seed: UInt32[Array, ""]) -> Float[Array, " K"]:
        uniforms = randomness.source(seed, randomness.CONTEXTS).uniforms(problem.contexts.draws)
        t = jnp.where(seed % 2, jnp.int32(problem.horizon), jnp.int32(1))
        return losses.mean(first_state(losses, problem, seed), t, problem.contexts.sample(uniforms))

    return jax.vmap(means)(jnp.arange(_TRIED_CONTEXTS, dtype=jnp.uint32))


def _require_admissible_means(problem: Problem, losses: LossProcess) -> None:
    """Tries the first and last rounds. A negative cycle met later makes its seed fail."""
    least = probes.evaluated(_mean_losses, problem, losses).min(0)
    if least.min() < 0:
        raise ValueError(
            f"losses gives sub-action {least.argmin()} a mean of {least.min():.3g}, and this "
            f"{type(problem.actions).__name__} needs means of at least 0: with a negative cycle, "
            "the best route is NP-hard to find. Raise the means, or use routes.acyclic(lengths), "
            "which takes any."
        )


def checked(env: Environment) -> Environment:
    return checks.instance("env", env, Environment, "jb.Environment(contexts, actions, losses)")
