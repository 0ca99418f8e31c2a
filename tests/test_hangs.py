"""Runs that could go on for ever: each is in a process of its own, with a limit on its time."""

import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

from jaxbandits.kernels import branches
from tests.helpers import python, quick_and_long
from tests.test_processes import started, wait_for

REDRAWS = """
import signal, sys, jax, jax.numpy as jnp, jaxbandits as jb
signal.alarm(120)

class Redraws(jb.learners.Learner):
    feedback = "semi"
    def init(self, problem, key): return None
    def update(self, problem, state, round, feedback): return state
    def act(self, problem, state, round):
        wanted = round.available & (jax.random.uniform(round.key) < 0.7)
        draw = lambda i: jax.random.randint(jax.random.fold_in(round.key, i), (), 0, 2)
        search = lambda mask: jax.lax.while_loop(lambda i: ~mask[draw(i)], lambda i: i + 1, 0)
        i = jax.lax.cond(wanted.any(), lambda: search(wanted), lambda: 0) + search(round.available)
        costs = problem.among_awake(jnp.arange(2.0) * (i % 2 - 0.5), round.available)
        return jb.learners.Decision(problem.actions.minimise(costs))

parts = jb.contexts.MHot(1, 1), jb.actions.Arms(2), jb.losses.Bernoulli([[0.4, 0.5]])
env = jb.Environment(*parts, available=0.5)
result = jb.simulate(env, Redraws(), horizon=8, seeds=16, history=True, engine=sys.argv[1])
steps = jb.testing.run_eagerly(env, Redraws(), horizon=8, seed=3)
print((result.history.action[0, 3].values == [step.decision.action for step in steps]).all())
"""


@pytest.mark.parametrize("engine", quick_and_long(["kernel", "xla"], "kernel"))
def test_a_loop_ends_in_a_branch_that_is_not_taken_and_in_a_skipped_round(engine):
    assert python("-c", REDRAWS, engine).stdout == "True\n"


def collatz(n):
    """Up to a cap, as it never comes to 1 from 0."""

    def step(loop):
        n, count = loop
        return jnp.where(n % 2, 3 * n + 1, n // 2), count + 1

    return lax.while_loop(lambda loop: (loop[0] != 1) & (loop[1] < 999), step, (n, 0))[1]


def nested(n):
    """Loops inside a switch, a jit, a scan, a vmap and another loop."""

    def scanned(n):
        return lax.scan(lambda total, k: (total + collatz(k), k), 0, n + jnp.arange(3))[0]

    def looped(n):
        return lax.fori_loop(0, n, lambda i, total: total + collatz(n - i), 0)

    def mapped(n):
        return jax.vmap(jax.checkpoint(collatz))(n + jnp.arange(2)).sum()

    return lax.switch(n % 4, [lambda n: n, jax.jit(scanned), looped, mapped], n)


def test_the_guard_changes_no_result():
    numbers = np.arange(12)
    assert_array_equal(jax.vmap(branches.guarded(nested))(numbers), lax.map(nested, numbers))


EIGENVALUES = """
import os, signal
signal.alarm(120)
del os.environ["PJRT_NPROC"]
import jax.numpy as jnp, jaxbandits as jb

class Watched(jb.learners.Uniform):
    def init(self, problem, key): return jnp.eye(50)
    def update(self, problem, gram, round, feedback): return gram + feedback.action
    def trace(self, problem, gram, t): return {"least": jnp.linalg.eigvalsh(gram)[0]}

env = jb.instances.bernoulli_arms([0.5] * 50)
options = {"traces": True, "record": 20, "workers": 2, "engine": "xla"}
print(jb.simulate(env, Watched(), horizon=200, seeds=64, **options).partial)
"""


def test_two_threads_that_call_lapack_in_a_trace_do_not_deadlock():
    assert python("-c", EIGENVALUES).stdout == "False\n"


STUCK = """
import concurrent.futures, signal, sys, threading, jax, jax.numpy as jnp, jaxbandits as jb
from jaxbandits.kernels import interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)

class Stuck(jb.learners.Uniform):
    first: int = 50
    def act(self, problem, state, round):
        start = 1.0 * (round.t >= self.first)
        x = jax.lax.while_loop(lambda x: x > 0, lambda x: 1 + jnp.sin(x), start)
        return jb.learners.Decision(problem.actions.minimise(jnp.array([x, 0.5])))

def announce():
    # Once one call has lasted for three seconds.
    before = set()
    while not before & (before := set(interrupts._running)):
        threading.Event().wait(3)
    open(sys.argv[1], "w").close()

threading.Thread(target=announce, daemon=True).start()
env, size = jb.instances.bernoulli_arms([0.4, 0.5]), {"horizon": 100, "seeds": 32}
pool = concurrent.futures.ThreadPoolExecutor(1)
"""
WAYS = {
    "threads": "jb.simulate(env, Stuck(), **size, workers=2)",
    "xla": "jb.simulate(env, Stuck(), **size, workers=1, engine='xla')",
    "one worker": "jb.simulate(env, Stuck(), **size, workers=1)",
    "xla in threads": "jb.simulate(env, Stuck(), **size, workers=2, engine='xla')",
    "the first check": "jb.simulate(env, Stuck(1), **size)",
    "an executor": "jb.simulate(env, Stuck(), **size, executor=pool)",
    "expected_regret": "jb.expected_regret(env, Stuck(), **size)",
}


@pytest.mark.parametrize("way", quick_and_long(WAYS, "threads", "xla"))
@pytest.mark.parametrize("number", quick_and_long([signal.SIGINT, signal.SIGTERM], signal.SIGTERM))
def test_a_signal_ends_a_run_that_is_stuck_in_the_users_loop(way, number, tmp_path):
    with started("-c", STUCK + WAYS[way], stuck := tmp_path / "stuck") as process:
        wait_for(stuck.exists)
        process.send_signal(number)
        process.communicate(timeout=15)
    assert process.returncode in (-number, 128 + number)
