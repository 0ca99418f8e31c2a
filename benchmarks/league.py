"""What a user waits for: `jaxbandits league` on each suite, from the start, with nothing cached."""

import os
import subprocess
import sys
import tempfile
import time

import jax
import jax.numpy as jnp

import jaxbandits as jb


class Greedy(jb.learners.Learner):
    """Stochastic gradient descent on Θ, with perturbed costs. It has two fields to tune."""

    step: float = 0.05
    explore: float = 1.0
    feedback = "semi"

    def draws(self, problem: jb.learners.Problem) -> int:
        return problem.actions.K

    def init(self, problem: jb.learners.Problem, key: jax.Array) -> jax.Array:
        return jnp.zeros(problem.contexts.theta_shape(problem.actions.K))

    def act(self, problem, theta, round):
        noise = self.explore * jb.kernels.normals(round.uniforms) / jnp.sqrt(round.t)
        return jb.learners.Decision(problem.actions.minimise(round.context.x @ theta + noise))

    def update(self, problem, theta, round, feedback):
        def squares(theta: jax.Array) -> jax.Array:
            return jnp.square(feedback.action * (round.context.x @ theta) - feedback.loss).sum() / 2

        return theta - self.step * jax.grad(squares)(theta)


recommending = jb.learners.EmpiricalBest(Greedy())
stopping = jb.learners.ChernoffStopping(Greedy())
ENTRANTS = {
    **dict.fromkeys(["arms", "contextual", "combinatorial"], "Greedy"),
    "fixed-budget": "recommending",
    "fixed-confidence": "stopping",
}

if __name__ == "__main__":
    for suite, name in ENTRANTS.items():
        with tempfile.TemporaryDirectory() as out:
            words = ["league", f"{__file__}:{name}", "--suite", suite, "--out", out]
            options = {"env": os.environ | {"JAXBANDITS_CACHE": "off"}, "capture_output": True}
            command = [sys.executable, "-m", "jaxbandits", *words]
            began = time.perf_counter()
            subprocess.run(command, check=True, **options)
        print(f"{suite}: {time.perf_counter() - began:.0f} s", flush=True)
