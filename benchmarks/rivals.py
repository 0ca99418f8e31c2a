"""The learners for one θ at d = 5 and K = 10, beside NumPy vectorised over seeds, on one core."""

import argparse
import functools
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks import numpy_rivals
from benchmarks.common import (
    SEEDS,
    compile_afresh,
    pace,
    report,
    simulated,
    use_one_core,
    without_avx512,
)

D, K, NOISE = 5, 10, 0.1
THETA = np.random.default_rng(0).uniform(-1, 1, (D, K)) / D**0.5
TABLE = np.vstack([np.eye(D), -np.eye(D)]) @ np.linalg.qr(THETA)[0]  # its covariance is I / d


def _sphere(rng: np.random.Generator, *shape: int) -> np.ndarray:
    normals = rng.normal(size=(*shape, D))
    return normals / np.sqrt(np.einsum("...d,...d", normals, normals))[..., None]


def problems(seeds: int = SEEDS) -> dict[str, tuple[jb.Environment, numpy_rivals.Draw]]:
    """Each environment, and the same for NumPy."""
    table = np.tile(TABLE, (seeds, 1, 1, 1)), np.tile(TABLE @ THETA[:, 0], (seeds, 1))

    def fresh(rng: np.random.Generator) -> Any:
        phi = _sphere(rng, seeds, 1, K)
        return phi, (phi.reshape(-1, D) @ THETA[:, 0]).reshape(seeds, K)

    def context(rng: np.random.Generator) -> Any:
        x = _sphere(rng, seeds)
        return np.broadcast_to(x[:, None, None], (seeds, K, 1, D)), x @ THETA

    arms, noise, sphere = jb.actions.Arms(K), jb.losses.Gaussian(NOISE), jb.contexts.Sphere(D)
    shared = jb.losses.Shared(THETA[:, 0], noise)
    return {
        "fresh arms": (jb.Environment(jb.contexts.ArmFeatures(sphere, K), arms, shared), fresh),
        "fixed arms": (
            jb.Environment(jb.contexts.ArmFeatures(TABLE), arms, shared),
            lambda _: table,
        ),
        "a context": (jb.Environment(sphere, arms, jb.losses.Linear(THETA, noise)), context),
    }


def compared(name: str) -> dict[str, Any]:
    learner, row = getattr(jb.learners, name)(), {}
    for title, (env, draw) in problems().items():
        resolved = learner.resolve(env.problem(10_000))
        ours = simulated(env, resolved, least=1, engine="kernel").microseconds
        in_numpy = functools.partial(numpy_rivals.run, resolved, draw, NOISE, seeds=SEEDS)
        theirs = pace(in_numpy, SEEDS, least=0.5).microseconds
        row |= {f"{title}, µs": ours, f"{title}, over NumPy": theirs / ours}
    return {"learner": name} | row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help=without_avx512.__doc__)
    if parser.parse_args().avx2:
        without_avx512()
    use_one_core()
    compile_afresh()
    report("rivals", [compared(name) for name in numpy_rivals.TWINS])
