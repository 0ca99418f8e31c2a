"""Cases for the primitives that move, index, reduce and order entries."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.engine.cases import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Case,
    Operand,
    between,
    pick,
    pick_dtype,
    pick_shape,
    spiked,
    whole,
    wild,
)


def bound(function, *operands, tolerance=None, **params):
    """A case that is named after its function and parameters."""
    name = f"{function.__name__}{params}"
    return Case(name, functools.partial(function, **params), *operands, **(tolerance or {}))


ANY_ZERO = {"any_zero": True}


def _array(rng, empty=True):
    shape = pick_shape(rng, rng.integers(1, 4), empty)
    return wild(shape, pick_dtype(rng, DTYPES)), shape, int(rng.integers(len(shape)))


def _axes(rng, rank):
    return tuple(axis for axis in range(rank) if rng.random() < 0.6)


def _with(shape, axis, size):
    return (*shape[:axis], int(size), *shape[axis + 1 :])


def _order(rng, rank):
    return tuple(rng.permutation(rank).tolist())


def layouts(rng):
    x, shape, axis = _array(rng)
    yield bound(lax.broadcasted_iota, dtype=pick_dtype(rng, NUMBERS), shape=shape, dimension=axis)
    kept = _axes(rng, len(shape))
    narrow = wild(tuple(pick(rng, (1, shape[a], shape[a])) for a in kept), x.dtype)
    yield bound(lax.broadcast_in_dim, narrow, shape=shape, broadcast_dimensions=kept)
    for dimensions in (None, _order(rng, len(shape))):
        yield bound(lax.reshape, x, new_sizes=shape[::-1], dimensions=dimensions)
    yield bound(lax.squeeze, wild(_with(shape, axis, 1), x.dtype), dimensions=(axis,))
    x, shape, axis = _array(rng)
    yield bound(lax.transpose, x, permutation=_order(rng, len(shape)))
    yield bound(lax.rev, x, dimensions=_axes(rng, len(shape)))
    yield bound(jnp.tile, x, reps=rng.integers(1, 3, len(shape)).tolist())
    for _ in range(2):
        x, shape, axis = _array(rng)
        starts = [int(rng.integers(n // 2 + 1)) for n in shape]
        limits = [n - int(rng.integers(n // 3 + 1)) for n in shape]
        strides = rng.choice([1, 1, 2, 3], len(shape)).tolist()
        yield bound(lax.slice, x, start_indices=starts, limit_indices=limits, strides=strides)
        others = [wild(_with(shape, axis, n), x.dtype) for n in rng.integers(4, size=2)]
        join = lambda *xs, axis: lax.concatenate(xs, axis)  # noqa: E731
        yield bound(join, others[0], x, others[1], axis=axis)
        x, shape, axis = _array(rng)
        margins = [
            (*rng.integers(-(n // 2), 3, 2).tolist(), pick(rng, (0, 0, 1, 2))) for n in shape
        ]
        yield bound(lax.pad, x, wild((), x.dtype), padding_config=margins)
    x, shape, axis = _array(rng, empty=False)
    cut = int(rng.integers(shape[axis] + 1))
    yield bound(lax.split, x, sizes=(cut, shape[axis] - cut), axis=axis)
    yield bound(lambda *xs, axis: jnp.stack(xs, axis), x, x, x, axis=axis)
    yield bound(jnp.unstack, wild(_with(shape, axis, 3), x.dtype), axis=axis)
    yield Case("empty", lambda x: jnp.empty_like(x).at[:].set(x), x)
    yield bound(jnp.diagonal, wild((3, 3), x.dtype))
    yield Case("platform", lambda x: lax.platform_dependent(x, cpu=jnp.flip, default=jnp.copy), x)


def _indices(rng, shape, size):
    """Mostly within `size`, some just outside, and some at the ends of their dtype."""
    dtype = pick_dtype(rng, ("int32", "int32", "int32", "int64", "uint32", "int16"))
    # JAX cuts an index to 32 bits before it decides whether to fill.
    limits = np.iinfo(np.int32 if dtype == np.int64 else dtype)
    far = [limits.min, limits.max, 2**14]

    def values(rng, shape):
        near = rng.integers(-2 * (dtype.kind == "i"), size + 2, shape)
        return np.where(rng.random(shape) < 0.1, rng.choice(far, shape), near)

    return Operand(shape, dtype, values)


def _windows(rng):
    """Any gather: an operand's shape, indices, dimension numbers, slice sizes, a result's shape."""
    shape = pick_shape(rng, rng.integers(1, 4), empty=False)
    roles = [pick(rng, ("collapsed", "collapsed", "window", "whole", "batch")) for _ in shape]
    roles[rng.integers(len(shape))] = pick(rng, ("collapsed", "window"))
    having = {role: tuple(a for a, r in enumerate(roles) if r == role) for role in roles}
    collapsed, batch = having.get("collapsed", ()), having.get("batch", ())
    indexed = tuple(rng.permutation([*collapsed, *having.get("window", ())]).tolist())
    sizes = tuple(
        {"whole": n, "window": int(rng.integers(1, n + 1))}.get(role, 1)
        for role, n in zip(roles, shape, strict=True)
    )
    extra = pick(rng, ((), (1,), (3,), (2, 3), (40,), (0,)))
    points = [*extra, *(shape[a] for a in batch)]
    order = _order(rng, len(points))
    partners = tuple(order.index(len(extra) + i) for i in range(len(batch)))
    result = points = [points[i] for i in order]
    window = [sizes[a] for a, role in enumerate(roles) if role in ("window", "whole")]
    offsets = tuple(sorted(_order(rng, len(points) + len(window))[: len(window)]))
    for axis, size in zip(offsets, window, strict=True):
        result = [*result[:axis], size, *result[axis:]]
    indices = _indices(rng, (*points, len(indexed)), min(shape[a] for a in indexed))
    return shape, indices, (offsets, collapsed, indexed, batch, partners), sizes, tuple(result)


def gathers(rng):
    for _ in range(3):
        x, shape, _ = _array(rng, empty=False)
        sizes = tuple(int(rng.integers(1, n + 1)) for n in shape)
        start, negative = _indices(rng, (), max(shape)), bool(rng.integers(2))

        def read(x, *starts, sizes):
            return lax.dynamic_slice(x, starts, sizes, allow_negative_indices=False)

        def write(x, update, *starts, negative):
            return lax.dynamic_update_slice(x, update, starts, allow_negative_indices=negative)

        yield bound(read, x, *[start] * len(shape), sizes=sizes)
        yield bound(write, x, wild(sizes, x.dtype), *[start] * len(shape), negative=negative)
    for mode in ("clip", "fill", "promise_in_bounds") * 2:
        shape, indices, numbers, sizes, _ = _windows(rng)
        x, numbers = wild(shape, pick_dtype(rng, DTYPES)), lax.GatherDimensionNumbers(*numbers)
        yield bound(lax.gather, x, indices, dimension_numbers=numbers, slice_sizes=sizes, mode=mode)


def scatters(rng):
    for function in (
        *(lax.scatter, lax.scatter_add) * 2,
        *(lax.scatter_sub, lax.scatter_mul, lax.scatter_min, lax.scatter_max),
    ):
        shape, indices, numbers, _, updates = _windows(rng)
        dtype = pick_dtype(rng, DTYPES if function is lax.scatter else NUMBERS)
        reach = 1 if function is lax.scatter_mul else 3
        x, updates = (spiked(whole(s, dtype, -reach, reach)) for s in (shape, updates))
        params = {
            "dimension_numbers": lax.ScatterDimensionNumbers(*numbers),
            "mode": pick(rng, ("clip", "drop", "promise_in_bounds")),
        }
        yield bound(function, x, indices, updates, tolerance=ANY_ZERO, **params)


def reductions(rng):
    logical = (*INTEGERS, "bool", "bool", "bool")
    for function, dtypes, reach in [
        *[(f, kind, 3) for f in (lax.reduce_sum, lax.cumsum) for kind in (FLOATS, NUMBERS)],
        *[(f, NUMBERS, 1) for f in (lax.reduce_prod, lax.cumprod)],
        *[(f, kind, 99) for f in (lax.reduce_min, lax.reduce_max) for kind in (FLOATS, DTYPES)],
        *[(f, kind, 9) for f in (lax.argmin, lax.argmax) for kind in (FLOATS, DTYPES)],
        *[(f, NUMBERS, 99) for f in (lax.cummin, lax.cummax)],
        *[(f, logical, 0) for f in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)],
    ]:
        name = function.__name__
        _, shape, axis = _array(rng, empty=name not in ("argmin", "argmax"))
        params = {
            "red": {"axes": tuple({axis, *_axes(rng, len(shape))})},
            "cum": {"axis": axis, "reverse": bool(rng.integers(2))},
            "arg": {"axis": axis, "index_dtype": pick_dtype(rng, ("int32", "int64", "uint32"))},
        }[name[:3]]
        x = spiked(whole(shape, pick_dtype(rng, dtypes), -reach, reach))
        yield bound(function, x, tolerance=ANY_ZERO, **params)

    _, shape, axis = _array(rng)
    x, close = between(shape, pick_dtype(rng, FLOATS), -9, 9), {"ulps": 50, "scale": 1.0}
    yield bound(lax.cumlogsumexp, x, tolerance=close, axis=axis, reverse=bool(rng.integers(2)))

    def extremes(x, y, axes):
        start = np.int32(-100), np.float32(np.inf)
        return lax.reduce(
            (x, y), start, lambda a, b: (lax.max(a[0], b[0]), lax.min(a[1], b[1])), axes
        )

    yield bound(extremes, whole(shape, np.int32), whole(shape, np.float32), axes=(axis,))


def products(rng):
    for dtypes in (*[FLOATS] * 5, INTEGERS, ("bool",)):
        counts = rng.choice([0, 1, 1, 2], 4) * [rng.random() < 0.5, 1, 1, 1]
        sizes = list(pick_shape(rng, counts.sum()))
        if sizes and rng.random() < 0.4:
            sizes = [n + round(3000 ** (1 / max(len(sizes), 2))) // 2 for n in sizes]
        batch, summed, *free = np.split(np.arange(len(sizes)), np.cumsum(counts)[:-1])
        sides = [rng.permutation([*batch, *summed, *own]).astype(int).tolist() for own in free]
        numbers = tuple(tuple(tuple(map(s.index, axes)) for s in sides) for axes in (summed, batch))
        dtype = pick_dtype(rng, dtypes)
        left, right = (whole(tuple(sizes[a] for a in side), dtype) for side in sides)
        wider = pick_dtype(rng, (dtype, dtype, dtype.kind + "8" if dtype.kind != "b" else dtype))
        params = {"dimension_numbers": numbers, "preferred_element_type": wider}
        yield bound(lax.dot_general, spiked(left), right, tolerance=ANY_ZERO, **params)
    mixed = whole((3, 4), pick_dtype(rng, ("int32", "bool"))), whole((4,), np.float32)
    yield bound(jnp.matmul, *mixed, tolerance=ANY_ZERO)


def long_axes(rng):
    """Long enough that sums and products go in blocks, with a remainder."""
    dtype, n = pick_dtype(rng, (*FLOATS, "int32")), int(rng.integers(2100, 5000))
    rows, columns = (pick(rng, (1, 5, 13)) for _ in range(2))
    x = whole((rows, n), dtype)
    yield bound(jnp.matmul, x, whole((n, columns), dtype), tolerance=ANY_ZERO)
    wide = whole((2, 70, int(rng.integers(64, 300))), dtype)
    yield Case("gram", lambda x, y: x @ y[:, :41].mT, wide, wide, any_zero=True)
    for function in (jnp.sum, jnp.max, jnp.argmin):
        yield bound(function, spiked(x), tolerance=ANY_ZERO, axis=pick(rng, (None, 1)))


def orders(rng):
    for low, high in ((0, 6), (6, 17), (17, 300)):
        others, axis = pick(rng, (((), 0), ((), 0), ((2,), 0), ((3,), 1)))
        shape = (*others[:axis], int(rng.integers(low, high)), *others[axis:])
        count = int(rng.integers(1, 3))
        keys = [wild(shape, pick_dtype(rng, dtypes)) for dtypes in (DTYPES, FLOATS)[-count:]]
        carried = wild(shape, pick_dtype(rng, DTYPES))
        sort = lambda *xs, **params: lax.sort(xs, **params)  # noqa: E731
        yield bound(sort, *keys, carried, dimension=axis, num_keys=count)
        for k in {min(shape[axis], 2), int(rng.integers(shape[axis] + 1))}:
            yield bound(lax.top_k, wild(shape, pick_dtype(rng, DTYPES)), k=k, axis=axis)
    x = wild((9,), pick_dtype(rng, FLOATS))
    for side in ("left", "right"):
        search = lambda x, y, side: jnp.searchsorted(jnp.sort(x), y, side)  # noqa: E731
        yield bound(search, x, x, side=side)


def _matrices(shape, dtype, made):
    return Operand(shape, dtype, lambda rng, shape: made(rng.uniform(-1, 1, shape), rng))


def _definite(a, rng):
    return a @ a.mT / a.shape[-1] + np.eye(a.shape[-1])


def _some_indefinite(a, rng):
    return _definite(a, rng) - 9 * np.eye(a.shape[-1]) * (rng.random(a.shape) * a.shape[-1] < 0.5)


def _dominant(a, rng):
    return a / math.sqrt(max(a.shape[-2:])) + 2 * np.eye(*a.shape[-2:])


def _shuffled(a, rng):
    """Pivots are needed, and rounding cannot change which."""
    return rng.permutation(_dominant(a, rng), axis=-2)


def _some_singular(a, rng):
    a = _shuffled(a, rng)
    a[..., -1] *= rng.random((*a.shape[:-2], 1)) < 0.5
    return a


def matrices(rng):
    close = {"ulps": 100, "scale": 1.0}

    def square(made):
        n = pick(rng, (1, 2, 3, 5, 8, 17))
        batch = pick(rng, ((), (), (2,), (2, 2)))
        return _matrices((*batch, n, n), pick_dtype(rng, FLOATS), made), batch, n

    yield bound(jnp.linalg.cholesky, square(_some_indefinite)[0], tolerance=close)
    lower = square(lambda a, rng: _definite(a, rng) + np.triu(a, 1))[0]
    yield bound(lax.linalg.cholesky, lower, tolerance=close, symmetrize_input=False)
    for _ in range(3):
        a, batch, n = square(_dominant)
        flags = ("left_side", "lower", "transpose_a", "unit_diagonal")
        params = {flag: bool(rng.integers(2)) for flag in flags}
        sides = (n, pick(rng, (1, 3, 14)))[:: 1 if params["left_side"] else -1]
        b = between((*batch, *sides), a.dtype, -1, 1)
        yield bound(lax.linalg.triangular_solve, a, b, tolerance=close, **params)
    a, batch, n = square(_some_singular)
    yield bound(lax.linalg.lu, a, tolerance=close)
    oblong = _matrices((*batch, n + 1, n + pick(rng, (0, 3))), a.dtype, _shuffled)
    yield bound(lax.linalg.lu, oblong, tolerance=close)
    pivots = whole((*batch, n), np.int32, 0, n)
    yield bound(lax.linalg.lu_pivots_to_permutation, pivots, permutation_size=n + 1)

    def solution(a, b):
        x = jnp.linalg.solve(a, b)
        return jnp.where(jnp.isfinite(x).all((-2, -1), keepdims=True), x, jnp.nan)

    a, batch, n = square(_some_singular)
    yield bound(solution, a, between((*batch, n, 2), a.dtype, 1, 2), tolerance=close)
    yield bound(pick(rng, (jnp.linalg.slogdet, jnp.linalg.det)), a, tolerance=close)
    yield bound(jnp.linalg.inv, square(_shuffled)[0], tolerance=close)


def _separated(a, rng):
    """Its eigenvalues and singular values lie apart, so rounding hardly moves their vectors."""
    return a / 4 + np.eye(*a.shape[-2:]) * np.arange(1, a.shape[-1] + 1)


def _some_not_finite(a, rng):
    return _separated(a, rng) + np.where(rng.random((*a.shape[:-2], 1, 1)) < 0.3, np.nan, 0)


def decompositions(rng):
    """Those that call LAPACK, which a GPU's kernel lacks."""
    close = {"ulps": 2000, "scale": 1.0}

    def drawn(m, n, made=_separated):
        return _matrices((*pick(rng, ((), (), (2,))), m, n), pick_dtype(rng, FLOATS), made)

    n, m = pick(rng, (1, 3, 9, 30)), pick(rng, (1, 2, 7, 18))
    yield bound(jnp.linalg.eigh, drawn(n, n), tolerance=close)
    yield bound(lax.linalg.eigh, drawn(5, 5), tolerance=close, lower=False, symmetrize_input=False)
    yield bound(jnp.linalg.eigvalsh, drawn(4, 4, _some_not_finite), tolerance=close)
    for shape in ((m, n), (n, m), (4, 3)):
        is_full = bool(rng.integers(2))
        yield bound(jnp.linalg.svd, drawn(*shape), tolerance=close, full_matrices=is_full)
        yield bound(lax.linalg.qr, drawn(*shape), tolerance=close, full_matrices=is_full)
    yield bound(jnp.linalg.svdvals, drawn(3, 6, _some_not_finite), tolerance=close)
    yield bound(jnp.linalg.pinv, drawn(m, n), tolerance=close)
    yield bound(lax.linalg.lu, drawn(33, pick(rng, (32, 40)), _shuffled), tolerance=close)
    yield bound(jnp.linalg.inv, drawn(35, 35, _shuffled), tolerance=close)


def wide_arrays(rng):
    """Sizes at which one seed fills vectors, with a remainder. Most numbers are not whole, so that
    the order of a sum shows in its bits.
    """
    dtype, close = pick_dtype(rng, FLOATS), {"ulps": 300, "scale": 1.0}
    n, m, k = (int(rng.integers(*span)) for span in ((17, 150), (6, 40), (2, 6)))

    def real(*shape):
        return between(shape, dtype, -1, 1)

    def in_a_loop(table, x):
        return lax.scan(lambda x, _: (jnp.tanh((table @ x) @ table / n), None), x, length=2)[0]

    def few_entries(table, weights, i):
        rows = jnp.stack([jnp.exp(table), table * 2], 1).reshape(-1, m)
        return (rows @ weights)[i], rows[i + 1], (table + 1).T.ravel()[i]

    def halved(row):
        return lax.while_loop(lambda x: x.sum() > 0.1, lambda x: x / 2, abs(row))

    for subscripts, *shapes in [
        ("ij,jk->ik", (n, m), (m, m)),
        ("ij,kj->ik", (m, n), (k, n)),
        ("ij,jk->ik", (m, n), (n, k)),
        ("ji,jk->ki", (m, n), (m, k)),
        ("j,bjk->bk", (m,), (k, m, n)),
        ("bij,bj->bi", (k, m, n), (k, n)),
        ("i,i", (n * k,), (n * k,)),
        ("i,j->ji", (n,), (m,)),
    ]:
        product = functools.partial(jnp.einsum, subscripts)
        yield Case(subscripts, product, *(real(*shape) for shape in shapes), **close)
    for function in (jnp.sum, jnp.cumsum, jnp.argmax, jax.nn.softmax):
        shape = pick(rng, ((n, m), (m, n), (n, k), (k, m, k)))
        yield bound(function, real(*shape), tolerance=close, axis=int(rng.integers(2)))
    yield bound(lax.cumsum, real(n), tolerance=close, reverse=True)
    yield bound(in_a_loop, real(n, m), real(m), tolerance=close)
    yield bound(few_entries, real(n, m), real(m, 9), whole((), np.int32, -1, n), tolerance=close)
    yield Case("map", lambda x: lax.map(halved, x), real(pick(rng, (n, 7)), k))
    size = pick(rng, (13, 31, 50))
    yield bound(
        jnp.linalg.cholesky, _matrices((size, size), dtype, _some_indefinite), tolerance=close
    )
    a, b = _matrices((m, m), dtype, _dominant), real(m, n)
    yield bound(lax.linalg.triangular_solve, a, b, tolerance=close, left_side=True)
