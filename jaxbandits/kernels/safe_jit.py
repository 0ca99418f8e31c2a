"""The only ways in which code of a user's is compiled: `jit`, and `eagerly` for concrete values.

They guard against two sources of wrong numbers. On the CPU, jax 0.10.2 fuses some sums into a
library call that gives `x * (a * b[:, None]).sum(2, keepdims=True)` a wrong value, and up to 0.12.0
such a call loses the NaN in a maximum. And every JAX knows a function by its identity, so `jit`,
`cond` or `scan` reuse a trace after the globals that it read have changed.
"""

import contextlib
import functools
import operator
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

_MISCOMPILES = jax.__version_info__ < (0, 11)
_LOSES_NAN = jax.__version_info__ < (0, 12, 1)
_NO_FUSED_SUMS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}

HASTY: dict[str, Any] = {"xla_backend_optimization_level": 0}
"""The `options` for a program that runs only a few times."""
if jax.__version_info__ < (0, 11):
    HASTY["xla_cpu_use_fusion_emitters"] = False  # the older ones take a third of the time

trace_key = jax.make_user_context(None)
"""Inside `with trace_key(value)`, JAX reuses only the traces that were made under that value."""

with jax.core.eval_context(), core.take_current_trace() as _PLAIN:
    pass


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """The library broadcasts and mixes types, whatever the user has told JAX to forbid."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


_last_precision: list[bool] = []


def forget_other_precision() -> None:
    """Before tracing. For as long as a trace of one precision holds JAX's version of a NumPy array,
    JAX puts that version in traces of the other precision too.
    """
    now = [jax.config.values["jax_enable_x64"]]
    if _last_precision not in ([], now):
        jax.clear_caches()
    _last_precision[:] = now


def retraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, reusing no earlier trace of itself or of anything that it calls."""

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        with trace_key(object()):
            return function(*arguments)

    return traced


def jit(
    function: Callable[..., Any], static: int = 0, options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """`jax.jit` with so many `static` arguments first. Another `jit` drops the `options`."""
    # On every device, as a machine with a GPU may run the program on its CPU.
    options = (options or {}) | (_NO_FUSED_SUMS if _MISCOMPILES or _LOSES_NAN else {})

    def fenced(*arguments: Any) -> Any:
        body = functools.partial(function, *arguments[:static])
        traced, shapes = jax.make_jaxpr(body, return_shape=True)(*arguments[static:])
        results = core.jaxpr_as_fun(rewritten(traced, _fenced))(
            *jax.tree.leaves(arguments[static:])
        )
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    compiled = functools.partial(jax.jit, static_argnums=range(static))
    outermost = compiled(function, compiler_options=options)
    nested = compiled(fenced if _MISCOMPILES else function)

    @usual_promotion()
    def call(*arguments: Any) -> Any:
        if not _is_concrete():
            values = jax.tree.leaves((lax.add(0.0, 0.0), arguments[static:]))
            if any(isinstance(value, jax.core.Tracer) for value in values):
                return nested(*arguments)
        return outermost(*arguments)

    return call


def _is_concrete() -> bool:
    with core.take_current_trace() as trace:
        return isinstance(trace, type(_PLAIN))


def rewritten(value: Any, rewrite: Callable[[core.JaxprEqn], list[core.JaxprEqn]]) -> Any:
    """A jaxpr, with what `rewrite` gives in place of each equation, at any depth."""
    if isinstance(value, tuple) and any(isinstance(one, core.ClosedJaxpr) for one in value):
        return getattr(value, "_make", tuple)(rewritten(one, rewrite) for one in value)
    if isinstance(value, core.ClosedJaxpr) and value.jaxpr is not value:
        return value.replace(jaxpr=rewritten(value.jaxpr, rewrite))
    if not isinstance(value, core.Jaxpr):
        return value
    eqns = []
    for eqn in value.eqns:
        params = {name: rewritten(one, rewrite) for name, one in eqn.params.items()}
        eqns += rewrite(eqn.replace(params=params))
    return value.replace(eqns=eqns)


def _fenced(eqn: core.JaxprEqn) -> list[core.JaxprEqn]:
    """For a program that another `jit` holds, and that so cannot choose the compiler's options:
    before a sum, an identity that nothing fuses across.
    """
    eqns, operands = [], list(eqn.invars)
    is_sum = eqn.primitive.name in ("reduce_sum", "reduce")
    atom: Any
    for i, atom in enumerate(operands):
        if is_sum and atom.aval.ndim and jnp.issubdtype(atom.aval.dtype, jnp.floating):
            kind, operands[i] = jnp.finfo(atom.aval.dtype), core.Var(atom.aval)
            every_bit = {"exponent_bits": kind.nexp, "mantissa_bits": kind.nmant}
            identity = lax.reduce_precision_p, every_bit, core.no_effects
            eqns.append(core.new_jaxpr_eqn([atom], [operands[i]], *identity))
    return [*eqns, eqn.replace(invars=operands)]


def detached(value: Any) -> Any:
    """A trace that is to be kept, with copies of its NumPy constants at any depth.

    For as long as JAX's float32 version of a float64 array lives, JAX goes on using it, even once
    that array has been changed in place.
    """
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, core.ClosedJaxpr):  # from jax 0.11, any jaxpr, and its own `.jaxpr`
        given = tuple(value.consts)
        jaxpr, consts = _with_detached_params(value.jaxpr), detached(given)
        is_same = jaxpr is value.jaxpr and consts is given
        return value if is_same else core.ClosedJaxpr(jaxpr, consts)
    if isinstance(value, tuple):
        items = [detached(one) for one in value]
        is_same = all(map(operator.is_, items, value))
        return value if is_same else getattr(value, "_make", tuple)(items)
    return _with_detached_params(value) if isinstance(value, core.Jaxpr) else value


def free_unfinished_traces(error: Exception) -> None:
    """JAX never frees a trace that an error cut short, nor so its versions of NumPy arrays.

    The error must have been raised with JAX's traceback filtering off.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name.startswith("trace_to_jaxpr") and "trace" in frame.f_locals:
            frame.f_locals["trace"].invalidate()


def _with_detached_params(jaxpr: core.Jaxpr) -> core.Jaxpr:
    eqns = []
    for eqn in jaxpr.eqns:
        copies = detached(params := tuple(eqn.params.values()))
        if copies is not params:
            eqn = eqn.replace(params=dict(zip(eqn.params, copies, strict=True)))
        eqns.append(eqn)
    return jaxpr if all(map(operator.is_, eqns, jaxpr.eqns)) else jaxpr.replace(eqns=eqns)


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Whatever the code inside compiles, with `jit`, `cond` or the like, gets our options."""
    is_needed = _MISCOMPILES and _is_concrete()
    trace = core.set_current_trace(_Eager()) if is_needed else contextlib.nullcontext()
    with usual_promotion(), trace:
        yield


class _Eager(type(_PLAIN)):  # type: ignore[misc]
    def process_primitive(self, primitive: Any, args: Any, params: dict[str, Any], /) -> Any:
        if params.get("compiler_options_kvs") or not list(core.jaxprs_in_params(params)):
            return super().process_primitive(primitive, args, params)
        with jax.disable_jit(False):
            return _operation(primitive, tuple(params.items()))(*args)

    def process_custom_jvp_call(self, _: Any, function: Any, *rest: Any, **__: Any) -> Any:
        with core.set_current_trace(self):
            return function.call_wrapped(*rest[-1])

    process_custom_vjp_call = process_custom_jvp_call


@functools.lru_cache(maxsize=2048)
def _operation(primitive: Any, params: tuple[tuple[str, Any], ...]) -> Callable[..., Any]:
    return jit(lambda *args: primitive.bind(*args, **dict(params)))
