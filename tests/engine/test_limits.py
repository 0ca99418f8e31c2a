"""What a kernel promises beyond each primitive's value."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.engine import llvm
from jaxbandits.engine.base import Unsupported
from tests.engine.cases import on_kernel, shapes


def test_a_lane_does_not_depend_on_its_place_or_company():
    def function(shared, x):
        x = lax.while_loop(lambda x: x.sum() < 99, lambda x: 1.1 * x + jnp.exp(-x), x)
        return jax.nn.softmax(shared @ x), jnp.sin(x).sum()

    rng = np.random.default_rng(0)
    shared, own = rng.random((20, 30), np.float32), 5 * rng.random((30, 37), np.float32)
    own[0, 3] = np.nan
    compiled = llvm.compiled(function, shapes(shared), shapes(own, lanes=True))
    together = compiled(shared, own)
    for count in (1, 7, 8, 9, 37):
        lanes = rng.permutation(37)[:count]
        for got, expected in zip(compiled(shared, own[:, lanes]), together, strict=True):
            np.testing.assert_array_equal(got, expected[..., lanes])


def test_lanes_that_only_fill_a_vector_do_not_loop_for_ever():
    def doublings(_, x):
        return lax.while_loop(lambda s: s[0] < 9, lambda s: (2 * s[0], s[1] + 1), (x, 0))[1]

    assert on_kernel(doublings, None, np.array([1, 3, 9], np.float32)).tolist() == [4, 2, 0]


def test_arguments_are_left_as_they_were():
    def function(shared, own):
        step = lambda i, xs: [x.at[i].add(1) for x in xs]  # noqa: E731
        return lax.fori_loop(0, 300, step, [shared, own])

    shared, own = np.zeros(300, np.float32), np.zeros((300, 8), np.float32)
    assert np.all(np.array(on_kernel(function, shared, own)) == 1)
    assert not shared.any()
    assert not own.any()


def test_denormals_are_flushed_inside_a_kernel_and_only_there():
    tiny = np.finfo(np.float32).tiny
    x = np.array([tiny / 2, tiny, 4 * tiny], np.float32)
    grown, shrunk, zero = on_kernel(lambda _, x: (x * 2.0**30, x * 0.25, x == 0), None, x)
    assert grown.tolist() == [0, tiny * 2**30, tiny * 2**32]
    assert shrunk.tolist() == [0, 0, tiny]
    assert zero.tolist() == [True, False, False]
    assert (x * np.float32(0.25)).view(np.int32).all()


def test_compensated_sums_and_nan_checks_are_not_simplified_away():
    x = np.array([1e-9, np.inf, np.nan], np.float32)
    lost, same, zero = on_kernel(lambda a, x: (x - ((a + x) - a), x == x, x * 0), np.float32(1), x)
    np.testing.assert_array_equal(lost, [x[0], np.nan, np.nan])
    np.testing.assert_array_equal(same, [True, True, False])
    np.testing.assert_array_equal(zero, [0, np.nan, np.nan])


def test_arrays_may_be_far_larger_than_the_stack():
    n, found = 500_000, []

    def function(_, k):
        counts = lax.fori_loop(0, k, lambda i, x: x[::-1].cumsum() % 7, jnp.arange(n) + k)
        return counts[k], counts.sum()

    def expected(k):
        counts = (np.arange(n) + k).astype(np.int32)
        for _ in range(k):
            counts = counts[::-1].cumsum(dtype=np.int32) % 7
        return [counts[k], counts.sum()]

    own = np.array([1, 2, 3], np.int32)
    compiled = llvm.compiled(function, None, shapes(own, lanes=True))
    compiled.load()
    before = threading.stack_size(256 * 1024)
    try:
        thread = threading.Thread(target=lambda: found.extend(compiled(None, own)))
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    assert np.transpose(found).tolist() == [expected(k) for k in own]


def test_long_chains_neither_recur_too_deeply_nor_compute_an_entry_twice():
    def chains(_, x, np=jnp):
        turned, spread = x, x.ravel()
        for _ in range(200):
            turned = (turned.T + 1)[::-1]
        for _ in range(40):
            spread = np.maximum(spread[1:], spread[:-1]) + 1
        return turned, spread

    x = np.random.default_rng(0).integers(99, size=(20, 20), dtype=np.int32)
    for got, expected in zip(
        on_kernel(chains, None, x[..., None]), chains(None, x, np), strict=True
    ):
        np.testing.assert_array_equal(got[..., 0], expected)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: lax.linalg.qr(x, pivoting=True)[0], "geqp3"),
        (lambda x: jnp.fft.fft(x).real, "fft|complex"),
        (lambda x: (x.astype(jnp.bfloat16) * 3).astype(x.dtype), "bfloat16"),
        (lambda x: jax.pure_callback(np.sin, shapes(x), x), "callback"),
        (lambda x: lax.bitcast_convert_type(x, np.uint8), "bitcast"),
        (lambda x: jax.random.bits(jax.random.key(x[0, 0].astype(int), impl="rbg")), "rbg|rng"),
    ],
)
def test_what_cannot_be_translated_is_named_with_its_line(function, named):
    with pytest.raises(Unsupported, match=named) as caught:
        llvm.compiled(lambda _, x: function(x), None, jax.ShapeDtypeStruct((2, 2), np.float32))
    assert "test_limits.py" in str(caught.value)
    assert str(function.__code__.co_firstlineno) in str(caught.value)
