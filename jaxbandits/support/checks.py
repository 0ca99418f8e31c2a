"""Argument checks. Each error names the argument and says how to fix it."""

import contextlib
import math
import numbers
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FROZEN_DRAW_HINT = (
    "draws random numbers outside JAX. The code runs once, when it is compiled, so every round and "
    "seed would get the same draw. Use round.uniforms, or jax.random with round.key, or wrap a "
    "plain class in jb.learners.FromNumPy."
)
NON_FINITE_HINT = "jb.simulate names the cause, such as a seed that failed or did not stop."
TRACED_VALUE_HINT = (
    "uses a traced array where Python needs a concrete value: in `if`, `while`, `int()`, a list "
    "index or a NumPy call. Use jnp.where, jax.lax.cond and jax.numpy in their place."
)


def is_traced(*values: Any) -> bool:
    kinds = set(map(type, jax.tree.leaves(values)))  # a table can be a list of millions
    return any(issubclass(kind, jax.core.Tracer) for kind in kinds)


def namespace(*values: Any) -> Any:
    """NumPy for concrete values, as JAX would compile each operation."""
    return jnp if is_traced(values) else np


def known(tree: Any) -> Any:
    """Under `jax.grad` alone, traced arrays have values. These take their place."""

    def one(leaf: Any) -> Any:
        if not is_traced(leaf) or is_traced(value := jax.lax.stop_gradient(leaf)):
            return leaf
        return np.asarray(value) if np.ndim(value) else np.asarray(value).item()

    return jax.tree.map(one, tree) if is_traced(tree) else tree


def holds(condition: Any) -> bool:
    """Whether it is known to. Under `jit` or `vmap`, a condition on a traced value is not."""
    condition = known(condition)
    return not is_traced(condition) and bool(condition)


def as_float(value: Any) -> Any:
    return value if is_traced(value) else float(value)


def larger(one: Any, other: Any) -> Any:
    """`max`, for numbers that may be traced. An infinite one stays a Python float."""
    if any(not is_traced(x) and x == math.inf for x in (one, other)):
        return math.inf
    return jnp.maximum(one, other) if is_traced(one, other) else max(one, other)


def smaller(one: Any, other: Any) -> Any:
    return -larger(-one, -other)


def nonzero_or(value: Any, otherwise: Any) -> Any:
    """`value or otherwise`, for a number that may be traced."""
    return jnp.where(value == 0, otherwise, value) if is_traced(value) else value or otherwise


def fixed(name: str, value: Any) -> Any:
    """Return `value`, unless it is traced."""
    if is_traced(value):
        raise TypeError(
            f"{name} cannot be traced by jax.grad, vmap or jit, as a run is prepared from its "
            "value. Give it plain numbers, and compare runs at several values."
        )
    return value


def refuse_hidden(constants: Any) -> None:
    """For the constants of a trace of the user's code."""
    if is_traced(constants):
        raise TypeError(
            "Some code of yours reads a traced value that jaxbandits cannot reach, as through a "
            "global, a plain object or its own jax.jit. Keep the value in a field of your class, "
            "or let a plain function close over it."
        )


def whole_number(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int. A float such as 1e5 is accepted when it is whole."""
    fixed(name, value)
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    if value % 1 != 0:
        raise ValueError(f"{name} must be a whole number, got {value!r}.")
    number = int(value)  # type: ignore[call-overload]
    if number < low or (high is not None and number > high):
        span = f"at least {low:,}" if high is None else f"between {low:,} and {high:,}"
        raise ValueError(f"{name} must be {span}, got {number:,}.")
    return number


def real_number(name: str, value: Any, low: float = 0.0, high: float | None = None) -> Any:
    """Return `value` as a finite float in range. A traced value is checked if it is `known`."""
    if isinstance(value, jax.core.Tracer):
        if value.ndim:
            raise TypeError(f"{name} must be a single number, got shape {value.shape}.")
        if not is_traced(number := known(value)):
            real_number(name, number, low, high)
        return value
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a single number, got {value!r}.")
    number = float(value)
    if not low <= number <= (float(np.finfo(np.float32).max) if high is None else high):
        finite = "be finite" + f" and at least {low:g}" * (low > -math.inf)
        span = finite if high is None else f"lie in [{low:g}, {high:g}]"
        raise ValueError(f"{name} must {span}, got {number!r}.")
    return number


def positive_number(name: str, value: Any, high: float | None = None) -> Any:
    """Return `value` as a finite float above zero."""
    number = real_number(name, value, -math.inf)
    if holds(number <= 0):
        raise ValueError(f"{name} must be above 0, got {known(value)!r}.")
    return number if high is None else real_number(name, number, 0, high)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def result_shape(name: str, function: Any, example: str, *arguments: Any) -> tuple[int, ...]:
    """The shape of what a user's JAX function returns, found without running it."""
    if not callable(function):
        raise TypeError(f"{name} must be a function, such as {example}; got {function!r}.")
    with explaining_traces(name):
        try:
            return jax.eval_shape(lambda *at: jnp.asarray(function(*at)), *arguments).shape
        except jax.errors.JAXTypeError:
            raise
        except TypeError as error:
            raise TypeError(f"{name} must be a function like {example}, but: {error}") from error


@contextlib.contextmanager
def explaining_traces(name: str) -> Iterator[None]:
    """Turns JAX's error for a traced value in Python's hands into one that gives the remedy."""
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(f"{name} {TRACED_VALUE_HINT}") from error


def finite_array(name: str, value: Any, *forms: str) -> np.ndarray:
    """Return a float64 copy of `value`, whose axes are named by one of `forms`, such as "d, K"."""
    return fixed(name, traceable_array(name, value, *forms))


def traceable_array(name: str, value: Any, *forms: str) -> np.ndarray:
    """`finite_array`, or a traced one. Unless that is `known`, only its shape is checked."""
    axes = "] or [".join(forms)
    try:
        try:
            if np.iscomplexobj(value):
                raise TypeError("it is complex")
            array: Any = np.array(value, dtype=np.float64)
        except jax.errors.TracerArrayConversionError:
            array = jnp.asarray(value, float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of real numbers with shape [{axes}]: {error}"
        ) from None
    if array.ndim not in [form.count(",") + 1 for form in forms] or array.size == 0:
        raise ValueError(f"{name} must be non-empty with shape [{axes}], got {array.shape}.")
    refuse_entries(name, array, ~namespace(array).isfinite(array), "must be finite")
    return array


def refuse_entries(name: str, array: np.ndarray, bad: np.ndarray, rule: str) -> None:
    """Raise for the first entry of `array` marked in `bad`."""
    if holds(bad.any()):
        place = np.argwhere(known(bad))[0].tolist()
        raise ValueError(f"{name} {rule}, but {name}{place} is {known(array)[tuple(place)]:g}.")


def instance(name: str, value: Any, kind: type, example: str) -> Any:
    """Return `value` if it is an instance of `kind`; `example` shows one that is."""
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise TypeError(f"{name} is the class {value.__name__}: call it, as in {example}.")
    raise TypeError(
        f"{name} must be of type {kind.__name__}, such as {example}; got {type(value).__name__}."
    )
