"""The kernel's own approximations, against NumPy and SciPy in a wider precision."""

import jax
import numpy as np
import pytest
import scipy.special
from jax import lax

from tests.engine.cases import on_kernel

EXACT = {
    lax.exp: np.exp,
    lax.exp2: np.exp2,
    lax.expm1: np.expm1,
    lax.log: np.log,
    lax.log1p: np.log1p,
    lax.logistic: scipy.special.expit,
    lax.rsqrt: lambda x: 1 / np.sqrt(x),
    lax.tanh: np.tanh,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_log_and_their_relatives_are_within_three_epsilons(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    n, reach = 20_000, np.log(info.max)
    sizes = [
        2.0 ** rng.uniform(info.minexp + 2, info.maxexp - 1, n),
        2.0 ** rng.uniform(-info.nmant - 2, 3, n),
        1 + rng.choice([-1, 1], n) * 2.0 ** rng.uniform(-info.nmant, -1, n),
        rng.uniform(0, 1.5 * reach, n),
        rng.uniform(reach - 3, reach + 1, n),
    ]
    x = np.concatenate(sizes + [-size for size in sizes]).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        results = on_kernel(lambda _, x: [function(x) for function in EXACT], None, x)
    for (function, exact), got in zip(EXACT.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = exact(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(
            got, expected, rtol=3 * info.eps, atol=info.tiny, err_msg=function.__name__
        )


def test_the_inverse_error_function_is_accurate_away_from_its_ends():
    x = np.linspace(-0.9, 0.9, 999)
    with jax.enable_x64(True):
        got = on_kernel(lambda _, x: lax.erf_inv(x), None, x)
    np.testing.assert_allclose(got, scipy.special.erfinv(x), rtol=4 * np.finfo(float).eps)


def test_powers_of_two_are_exact():
    exponents = np.arange(-126, 128, dtype=np.float32)
    np.testing.assert_array_equal(
        on_kernel(lambda _, x: lax.exp2(x), None, exponents), 2**exponents
    )
