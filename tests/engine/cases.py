"""A case is a function and ways to draw its operands. `check` runs many at once on both engines."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from jaxbandits.engine import llvm, xla

FLOATS = ("float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
NUMBERS = FLOATS * 3 + INTEGERS
DTYPES = (*NUMBERS, "bool", "bool")


def pick(rng, options):
    return options[rng.integers(len(options))]


def pick_dtype(rng, options):
    return jax.dtypes.canonicalize_dtype(pick(rng, options))


def pick_shape(rng, rank=None, empty=True):
    """Mostly small enough to be unrolled, often large enough for loops, and sometimes empty."""
    rank = rng.integers(4) if rank is None else rank
    shape = rng.integers(1, 5, rank)
    if rank and rng.random() < 0.4:
        while shape.prod() <= 200:
            shape[rng.integers(rank)] += rng.integers(1, 6)
    if rank and empty and rng.random() < 0.05:
        shape[rng.integers(rank)] = 0
    return tuple(shape.tolist())


@dataclass
class Operand:
    shape: tuple
    dtype: np.dtype
    values: Callable

    def drawn(self, rng, lanes):
        with np.errstate(all="ignore"):
            return np.asarray(self.values(rng, (lanes, *self.shape))).astype(self.dtype)


def edges(dtype):
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 128, 256, 2**15, 2**16, 2**31, 2**32, 2.0**63, 2.0**64]
        sizes += [1 - info.epsneg, info.tiny / 4, info.tiny, info.max, np.inf, np.nan]
        return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])
    info = np.iinfo(dtype)
    values = [0, 1, 2, -1, -2, info.bits - 1, info.bits, info.bits + 1, info.max, info.min]
    return np.array([v for v in values if v >= info.min], dtype)


def wild(shape, dtype):
    """Values of every size, half of them at the edges of the dtype."""

    def values(rng, shape):
        if np.dtype(dtype) == bool:
            return rng.random(shape) < 0.5
        if np.dtype(dtype).kind == "f":
            plain = rng.normal(size=shape) * 10.0 ** rng.choice([-9, -3, -1, 0, 0, 1, 2, 9], shape)
        else:
            plain = rng.integers(-(2**63), 2**63, shape) >> rng.integers(64, size=shape)
        return np.where(
            rng.random(shape) < 0.5, rng.choice(edges(dtype), shape), plain.astype(dtype)
        )

    return Operand(shape, dtype, values)


def whole(shape, dtype, low=-3, high=3):
    """Whole numbers, whose sums are exact in any order."""
    low, high = (0, 1) if np.dtype(dtype) == bool else (low, high)
    return Operand(shape, dtype, lambda rng, shape: rng.integers(low, high + 1, shape))


def among(shape, dtype, options):
    return Operand(shape, dtype, lambda rng, shape: rng.choice(options, shape))


def between(shape, dtype, low, high):
    return Operand(shape, dtype, lambda rng, shape: rng.uniform(low, high, shape))


def spiked(operand):
    """`operand`, with an entry that is not finite in some of the lanes. Integers are wild."""
    if np.dtype(operand.dtype).kind != "f":
        return wild(operand.shape, operand.dtype)

    def values(rng, shape):
        hit = rng.random(shape) * max(np.prod(operand.shape), 4) < 0.5
        spikes = rng.choice([np.nan, np.inf, -np.inf], shape)
        return np.where(hit, spikes, operand.values(rng, shape))

    return Operand(operand.shape, operand.dtype, values)


def flushed(x):
    if x.dtype.kind != "f":
        return x
    return np.where(abs(x) < np.finfo(x.dtype).tiny, np.copysign(0, x), x)


class Case:
    """Floats may differ by `ulps` epsilons of their size plus `scale`.

    With no `ulps` they are equal, and so are the signs of their zeros unless `any_zero`.
    """

    def __init__(self, name, function, *operands, ulps=0, scale=0.0, any_zero=False):
        self.name, self.function, self.operands = name, function, operands
        self.ulps, self.scale, self.any_zero = ulps, scale, any_zero

    def __repr__(self):
        operands = ", ".join(f"{np.dtype(o.dtype)}{list(o.shape)}" for o in self.operands)
        return f"{self.name}({operands})"

    def wrong(self, got, expected):
        if expected.dtype.kind != "f":
            return got != expected
        info = np.finfo(expected.dtype)
        with np.errstate(all="ignore"):
            # Whether a denormal survives a copy, a sign or a maximum is up to the instruction.
            got, expected = flushed(got), flushed(expected)
            same = got == expected
            if self.ulps:
                allowed = self.ulps * info.eps * (abs(expected) + self.scale) + 2 * info.tiny
                same |= np.isfinite(expected) & (abs(got - expected) <= allowed)
            elif not self.any_zero:
                same &= np.signbit(got) == np.signbit(expected)
        return ~(same | (np.isnan(got) & np.isnan(expected)))


def shapes(tree, lanes=False):
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape[:-1] if lanes else x.shape, x.dtype), tree
    )


def on_kernel(function, shared, own):
    return llvm.compiled(function, shapes(shared), shapes(own, lanes=True))(shared, own)


def in_every_layout(function, shared, own):
    """The results across seeds and within each. In order, they must be the former, bit for bit."""
    kernel = llvm.compiled(function, shapes(shared), shapes(own, lanes=True))
    across, within, in_order = (kernel.in_layout(one)(shared, own) for one in llvm.Layout)
    for i, pair in enumerate(zip(*map(jax.tree.leaves, (in_order, across)), strict=True)):
        np.testing.assert_array_equal(*map(flushed, pair), f"Result {i} differs between layouts")
    return {"across": across, "within": within}


def check(cases, rng, places=("own", "own", "shared", "constant"), lanes=43):
    """Each operand is put in one of `places`. XLA gets them all by lane, so it folds none."""
    held = {"own": {}, "shared": {}, "constant": {}}
    by_lane, placed = {}, {}
    for i, case in enumerate(cases):
        for j, operand in enumerate(case.operands):
            place = placed[i, j] = pick(rng, places)
            values = np.moveaxis(operand.drawn(rng, lanes if place == "own" else 1), 0, -1)
            if place == "constant":  # folding, in XLA too, keeps denormals
                values = flushed(values)
            held[place][i, j] = values if place == "own" else values[..., 0]
            by_lane[i, j] = np.broadcast_to(values, (*operand.shape, lanes))

    def results(operands):
        return [
            jax.tree.leaves(case.function(*(operands[i, j] for j in range(len(case.operands)))))
            for i, case in enumerate(cases)
        ]

    def placed_results(shared, own):
        return results(jax.tree.map(jax.numpy.asarray, held["constant"]) | shared | own[0])

    lane = np.arange(lanes, dtype=np.int32)
    found = in_every_layout(placed_results, held["shared"], (held["own"], lane))
    expected = xla.compiled(lambda _, own: results(own[0]))(None, (by_lane, lane))

    faults = []
    for (i, case), (layout, got) in itertools.product(enumerate(cases), found.items()):
        title = f"{layout}: {case} {[placed[i, j] for j in range(len(case.operands))]}"
        for k, pair in enumerate(zip(got[i], expected[i], strict=True)):
            ours, theirs = map(np.asarray, pair)
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), title
            if len(spots := np.argwhere(case.wrong(ours, theirs))):
                spot = tuple(spots[0].tolist())
                operands = [by_lane[i, j] for j in range(len(case.operands))]
                seen = [x[spot] if x.shape == ours.shape else x[..., spot[-1]] for x in operands]
                faults.append(
                    f"{title}: result {k} is {ours[spot]!r}, not {theirs[spot]!r}, at {spot} "
                    f"and {len(spots) - 1} more, from {' '.join(str(seen).split())[:200]}"
                )
    assert not faults, "\n".join(faults)
