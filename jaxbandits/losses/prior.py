"""A distribution over problems, from which each seed draws its own."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from jaxbandits.actions import ActionSet
from jaxbandits.contexts import Context, Contexts
from jaxbandits.kernels import randomness, safe_jit
from jaxbandits.kernels.host import on_host
from jaxbandits.kernels.trees import as_traced, by_path, is_data, path_name
from jaxbandits.losses.base import LossProcess
from jaxbandits.losses.wrapper import Wrapper
from jaxbandits.problem import LossBounds, Problem
from jaxbandits.support import checks
from jaxbandits.support.closures import Closure
from jaxbandits.support.parameters import updated

_TRIED_DRAWS = 16
_EXAMPLE = "lambda key: jb.losses.Bernoulli(jax.random.uniform(key, (1, K)))"


class Drawn(NamedTuple):
    """A seed's key, the arrays of the process that it drew, and that process's own state."""

    key: UInt32[Array, " 2"]
    arrays: dict[str, Array]
    state: Any


class Prior(Wrapper):
    """Each seed draws its own loss process, so the mean regret over the seeds is the Bayes regret.

    All learners face the same draws, and `result.instances` holds them. `function` always runs in
    float32, so that a seed draws the same problem in either precision.

    Args:
        function: A JAX function from a random key to a loss process. Only the numbers in that
            process may depend on the key, and not its class or its shapes.
        within: Bounds that hold for every draw. Learners are told these, as a draw's own bounds
            would reveal something about the draw.
    """

    function: Callable[[PRNGKeyArray], LossProcess]
    within: LossBounds

    def __init__(self, function: Callable[[PRNGKeyArray], LossProcess], within: LossBounds) -> None:
        if not callable(function):
            raise TypeError(f"function must be one such as {_EXAMPLE}; got {function!r}.")
        self.function = function
        self.within = checks.instance("within", within, LossBounds, "jb.losses.LossBounds(0, 1)")
        self.process = self._example(0)  # it gives every draw its structure
        if _differ(self.process, self._example(0)):
            raise TypeError(
                "The Prior's function draws random numbers outside JAX, so every seed would get "
                "the same draw. Use jax.random with the key that it is given."
            )

    def _at(self, key: PRNGKeyArray) -> LossProcess:
        """The process for this key, always drawn in float32.

        In float64 `jax.random` draws other numbers, and learners may differ in precision.
        """
        with jax.enable_x64(False), checks.explaining_traces("The Prior's function"):
            made = self.function(key)
        return checks.instance("What function returns", made, LossProcess, _EXAMPLE)

    @on_host()
    @safe_jit.eagerly()
    def _example(self, number: int) -> LossProcess:
        with jax.core.eval_context():
            key = jax.random.key(number, impl="threefry2x32")
        return self._at(key)

    def fitted_to(self, contexts: Contexts, actions: ActionSet) -> Self:
        """Only concrete draws can be checked by their constructors, so a few are made here."""
        examples = [self._example(number) for number in range(_TRIED_DRAWS)]
        prior = updated(self, process=examples[0].fitted_to(contexts, actions))
        for one in examples:
            one.check(contexts, actions)
            if _differ(prior._with(_arrays(one)), one.fitted_to(contexts, actions)):
                raise ValueError(
                    f"{type(one).__name__}.fitted_to computes numbers from those that the Prior "
                    "draws. Compute them in the Prior's function."
                )
        return prior

    def bounds(self, contexts: Contexts, horizon: int) -> LossBounds:
        self.process.bounds(contexts, horizon)  # which may refuse the horizon
        return self.within

    def _with(self, leaves: dict[str, Any]) -> LossProcess:
        return jax.tree.map_with_path(
            lambda path, x: leaves.get(path_name(path), x),
            self.process,
            is_leaf=lambda x: isinstance(x, Closure),
        )

    def _drawn(self, state: Drawn) -> LossProcess:
        """A function in the process, such as that of `Function`, may have closed over the key."""
        leaves = state.arrays
        if any(map(callable, jax.tree.leaves(self.process))):
            again = by_path(self._at(jax.random.wrap_key_data(state.key, impl="threefry2x32")))
            leaves = leaves | {path: one for path, one in again.items() if callable(one)}
        return self._with(leaves)

    def instance_of(self, state: Drawn) -> Any:
        return self._drawn(state)

    def init(self, problem: Problem, key: PRNGKeyArray) -> Drawn:
        drawn = Drawn(jax.random.key_data(key), as_traced(_arrays(self._at(key))), None)
        own = randomness.Source(drawn.key[0], drawn.key[1], jnp.uint32(0)).key()
        return drawn._replace(state=self._drawn(drawn).init(problem, own))

    def theta(self, state: Drawn, t: Int[Array, ""]) -> Float[Array, "d *K"] | None:
        return self._drawn(state).theta(state.state, t)

    def mean(self, state: Drawn, t: Int[Array, ""], context: Context) -> Float[Array, " K"]:
        return self._drawn(state).mean(state.state, t, context)

    def sample(
        self,
        problem: Problem,
        state: Drawn,
        t: Int[Array, ""],
        context: Context,
        uniforms: Float[Array, " draws"],
    ) -> Float[Array, " K"]:
        return self._drawn(state).sample(problem, state.state, t, context, uniforms)

    def update(self, state: Drawn, context: Context, action: Float[Array, " K"]) -> Drawn:
        return state._replace(state=self._drawn(state).update(state.state, context, action))

    def uncorrupted(self, horizon: int) -> tuple[LossProcess, float] | None:
        return LossProcess.uncorrupted(self, horizon)


def _arrays(process: LossProcess) -> dict[str, Any]:
    return {path: leaf for path, leaf in by_path(process).items() if is_data(leaf)}


def _differ(one: LossProcess, other: LossProcess) -> bool:
    is_equal = eqx.tree_equal(*checks.known((_arrays(one), _arrays(other))))
    return not (checks.is_traced(is_equal) or is_equal)
