"""The GPU's kernel, with its indexing and its layout, against XLA on the CPU."""

import ctypes
import math

import jax
import numpy as np
import pytest
from jax import lax

from jaxbandits.engine import devices
from jaxbandits.engine.llvm.gpu import GpuKernel
from jaxbandits.engine.llvm.threads import WARP
from jaxbandits.kernels.host import on_host
from tests import stepping
from tests.engine import arrays, cases, programs, test_primitives
from tests.helpers import quick_and_long


def on_threads(function, shared, own):
    shapes = cases.shapes(shared), cases.shapes(own, lanes=True)
    with devices.borrowed(devices.requested("gpu"), "gpu") as any_gpu:
        return GpuKernel(function, *shapes, any_gpu.arch)(shared, own)


@pytest.fixture(autouse=True)
def threads_play(any_gpu, monkeypatch):
    monkeypatch.setattr(cases, "in_every_layout", lambda *a: {"threads": on_threads(*a)})
    with on_host():
        yield


@pytest.mark.parametrize("case", quick_and_long(stepping.CASES, "CO2-FTRL, paths, MGR"))
def test_rounds_agree_with_xla_for_seeds_that_fill_no_block(case):
    assert stepping.ties_flipped(case, "kernel", "gpu", seeds=71, rounds=10) <= 2


def within_reach(case):
    """A GPU keeps float64's denormals, and its sine of a huge angle is NaN."""

    def tamed(operand):
        def values(*draw):
            x = operand.values(*draw)
            if case.name in ("sin", "cos"):
                x = np.where(np.isfinite(x) & (abs(x) >= 2.0**40), 1, x)
            return np.where(abs(x) < 1e-307, 0, x) if x.dtype == np.float64 else x

        return cases.Operand(operand.shape, operand.dtype, values)

    case.operands = list(map(tamed, case.operands))
    return case


FAMILIES = test_primitives.QUICK[2:3] + test_primitives.QUICK[4:6]
OTHERS = [one for one in test_primitives.QUICK + test_primitives.SLOW if one not in FAMILIES]
OTHERS.remove(arrays.decompositions)


@pytest.mark.parametrize(("family", "seed"), test_primitives.sweep(FAMILIES, OTHERS, 3))
def test_primitives_agree_with_xla(family, seed):
    rng = np.random.default_rng(seed)
    with jax.enable_x64(seed != 2):
        cases.check(list(map(within_reach, family(rng))), rng, lanes=67)


@pytest.mark.parametrize("seed", quick_and_long(range(8), 0))
def test_random_loops_and_branches_equal_xla(seed):
    rng = np.random.default_rng(seed)
    cases.check(list(programs.programs(rng)), rng, lanes=int(rng.integers(1, 140)))


@pytest.mark.parametrize("count", [1, 31, 32, 33, 64, 65, 200])
def test_each_thread_keeps_to_its_own_scratch(count):
    def shuffled(table, own):
        start, flags = own
        large = lax.fori_loop(0, 5, lambda i, x: x.at[(start * i) % 700].add(start), table)
        return large, ~flags, start.astype(np.int8)

    own = np.arange(count, dtype=np.int32), np.arange(3 * count).reshape(3, count) % 5 == 0
    table = np.arange(700, dtype=np.int32)
    expected = jax.vmap(shuffled, (None, -1), -1)(table, own)
    jax.tree.map(np.testing.assert_array_equal, on_threads(shuffled, table, own), expected)


def test_neighbouring_threads_touch_neighbouring_words(gpu, monkeypatch):
    sent, copy = [], gpu._MemcpyHtoDAsync

    def spy(place, source, size, stream):
        words = (ctypes.c_int32 * (size // 4)).from_address(source)
        sent.append(list(words))
        copy(place, source, size, stream)

    monkeypatch.setattr(gpu, "_MemcpyHtoDAsync", spy)
    x = np.arange(2 * WARP, dtype=np.int32) + np.int32([[0], [1000]])
    np.testing.assert_array_equal(on_threads(lambda _, x: x[1] - 2 * x[0], (), x), 1000 - x[0])
    assert sent[1] == [*x[0, :WARP], *x[1, :WARP], *x[0, WARP:], *x[1, WARP:]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sine_and_cosine_are_within_two_epsilons_or_nan(dtype, float64):
    rng, n = np.random.default_rng(0), 20_000
    sizes = [2.0 ** rng.uniform(-30, 39.9, n), rng.uniform(0, 10, n), np.arange(n) * math.pi / 2]
    x = np.concatenate([*sizes, -sizes[0]]).astype(dtype)
    angles = np.append(x, dtype([2.0**40, np.inf, np.nan]))
    results = on_threads(lambda _, x: (lax.sin(x), lax.cos(x)), (), angles)
    for got, exact in zip(results, (np.sin, np.cos), strict=True):
        expected = exact(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(got[:-3], expected, 2 * np.finfo(dtype).eps, 1e-20)
        assert np.isnan(got[-3:]).all()


def test_powers_are_rounded_from_doubles_with_the_special_cases_of_c():
    edges = [0, 1, 0.5, 2, 3, 2.5, 10, 2**24 - 1, 1e30, np.inf, np.nan]
    values = np.float32([*edges, *np.negative(edges, dtype=float), *np.linspace(0.1, 9, 40)])
    x, y = (one.ravel() for one in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = cases.flushed(np.power(x.astype(float), y).astype(np.float32))
    got = on_threads(lambda _, pair: lax.pow(*pair), (), (x, y))
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all()
