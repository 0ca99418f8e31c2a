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
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def namespace(*values: Any) -> Any:
    """NumPy for concrete values, as JAX would compile each operation."""
    return jnp if is_traced(values) else np


def whole_number(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int. A float such as 1e5 is accepted when it is whole."""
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
    """Return `value` as a finite float in range. A traced value passes unchecked."""
    if isinstance(value, jax.core.Tracer):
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
    """Return `value` as a finite float above zero. A traced value passes unchecked."""
    number = real_number(name, value, -math.inf)
    if isinstance(number, float) and number <= 0:
        raise ValueError(f"{name} must be above 0, got {value!r}.")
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
    """Return a float64 copy of `value`, whose axes are named by one of `forms`, such as "d, K".

    Of a traced value, only the shape is checked.
    """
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
    if not is_traced(bad) and bad.any():
        place = np.argwhere(bad)[0].tolist()
        raise ValueError(f"{name} {rule}, but {name}{place} is {array[tuple(place)]:g}.")


def instance(name: str, value: Any, kind: type, example: str) -> Any:
    """Return `value` if it is an instance of `kind`; `example` shows one that is."""
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise TypeError(f"{name} is the class {value.__name__}: call it, as in {example}.")
    raise TypeError(
        f"{name} must be of type {kind.__name__}, such as {example}; got {type(value).__name__}."
    )
