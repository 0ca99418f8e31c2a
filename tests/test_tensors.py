"""Appendix D's algebra, MGR and the Ψ solve."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxbandits import reference
from jaxbandits.kernels import mgr, solve_psi, tensors


def close(one, other):
    assert_allclose(one, other, rtol=2e-3, atol=2e-3)


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.sampled_from([(1, 2), (2, 3), (3, 3)]), st.integers(0, 10**6))
def test_identities_of_appendix_d(sizes, seed):
    (d, K), rng = sizes, np.random.default_rng(seed)
    A, C = rng.normal(size=(2, d, d))
    M, N = rng.normal(size=(2, K, K))
    B = rng.normal(size=(d, K))
    psi, phi = rng.normal(size=(2, d, d, K, K)) / 10 + np.asarray(tensors.identity(d, K))
    close(tensors.apply(tensors.product(A, M), B), A @ B @ M.T)
    close(
        tensors.compose(tensors.product(A, M), tensors.product(C, N)), tensors.product(A @ C, M @ N)
    )
    close(tensors.apply(tensors.compose(psi, phi), B), tensors.apply(psi, tensors.apply(phi, B)))
    close(tensors.apply(tensors.identity(d, K), B), B)
    close(tensors.flatten(tensors.product(A, M)), np.kron(M, A))
    close(tensors.flatten(tensors.apply(psi, B)), tensors.flatten(psi) @ tensors.flatten(B))
    close(tensors.flatten(tensors.compose(psi, phi)), tensors.flatten(psi) @ tensors.flatten(phi))
    close(tensors.unflatten(tensors.flatten(psi), d), psi)
    close(tensors.unflatten(tensors.flatten(B), d), B)
    close(tensors.compose(tensors.inverse(psi), psi), tensors.identity(d, K))
    for name, arguments in {
        "product": (A, M),
        "apply": (psi, B),
        "compose": (psi, phi),
        "flatten": (psi,),
        "inverse": (psi,),
    }.items():
        close(getattr(tensors, name)(*arguments), getattr(reference.tensors, name)(*arguments))


def test_mgr_mean_has_the_exponent_m_plus_one():
    xs, M, beta = np.array([[1.0, 0], [0.6, 0.8], [0, 0.5]]), 3, 0.9
    samples = np.einsum("ci,cj->cij", xs, xs)
    mean = np.mean(
        [
            mgr.matrix_inverse(samples[list(picks)], beta)
            for picks in itertools.product(range(3), repeat=M)
        ],
        axis=0,
    )
    P = samples.mean(0)
    assert_allclose(
        mean @ P, np.eye(2) - np.linalg.matrix_power(np.eye(2) - beta * P, M + 1), atol=1e-6
    )


def test_matrix_free_mgr_equals_the_dense_one():
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(20, 3)) / 3
    actions = rng.integers(2, size=(20, 4)) * 1.0
    b = rng.normal(size=(3, 4))
    beta = 0.2
    outer = np.einsum("ci,cj->cij", xs, xs)
    for k in range(4):
        samples = outer * actions[:, k, None, None]
        assert_allclose(
            mgr.matrix_inverse(samples, beta),
            dense := reference.mgr.matrix_inverse(samples, beta),
            atol=1e-5,
        )
        assert_allclose(mgr.matrix_apply(xs, actions, beta, b)[:, k], dense @ b[:, k], atol=1e-5)
    samples = np.array(
        [
            reference.tensors.product(one, np.outer(a, a))
            for one, a in zip(outer, actions, strict=True)
        ]
    )
    assert_allclose(
        mgr.tensor_inverse(samples, beta),
        dense := reference.mgr.tensor_inverse(samples, beta),
        atol=1e-5,
    )
    assert_allclose(
        mgr.tensor_apply(xs, actions, beta, b), reference.tensors.apply(dense, b), atol=1e-5
    )


def system(C, d, K, shared=False):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(C, K, K))
    moments = roots @ roots.swapaxes(1, 2) / K + 0.1 * np.eye(K)
    return (
        rng.normal(size=(C, d)),
        rng.dirichlet(np.full(C, 5)),
        moments[0] if shared else moments,
        rng.normal(size=(d, K)),
    )


@pytest.mark.parametrize(
    ("shape", "asked", "route"),
    [
        ((6, 3, 4, True), None, "kronecker"),
        ((3, 3, 4), None, "blocks"),
        ((6, 3, 4), None, "cholesky"),
        ((6, 3, 4), "cg", "cg"),
        ((60, 18, 16), None, "cg"),
    ],
)
def test_each_route_solves_psi(shape, asked, route):
    points, weights, moments, b = system(*shape)
    each = np.broadcast_to(moments, (len(points), *moments.shape[-2:]))
    psi = sum(
        w * reference.tensors.product(np.outer(x, x), M)
        for x, w, M in zip(points, weights, each, strict=True)
    )
    expected = reference.tensors.apply(reference.tensors.inverse(psi), b)
    solution = solve_psi(points, weights, moments, b, route=asked)
    assert (solution.route, bool(solution.converged)) == (route, True)
    assert_allclose(solution.value, expected, atol=1e-3 * np.abs(expected).max())


def test_a_solve_that_does_not_converge_is_reported():
    solution = solve_psi(*system(6, 3, 4), route="cg", max_iterations=2)
    assert not solution.converged
    assert jnp.isnan(solution.value).all()


def test_a_route_must_fit_the_shapes():
    with pytest.raises(ValueError, match="route must be one of"):
        solve_psi(*system(6, 3, 4), route="blocks")
