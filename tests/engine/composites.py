"""Cases for random draws, for calls and loops, and for what users write with them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import ad_checkpoint, lax, random

from tests.engine.cases import FLOATS, Case, between, pick, pick_dtype, pick_shape, whole, wild


def _keyed(name, function, *operands, keys=(), **tolerance):
    def on_words(words, *operands):
        result = function(random.wrap_key_data(words), *operands)
        is_key = jnp.issubdtype(result.dtype, jax.dtypes.prng_key)
        return random.key_data(result) if is_key else result

    return Case(name, on_words, wild((*keys, 2), np.uint32), *operands, **tolerance)


def keys(rng):
    seed = wild((), pick_dtype(rng, ("int32", "int64", "uint32")))
    yield _keyed("seed", lambda _, seed: random.clone(random.key(seed)), seed)
    count = pick(rng, (2, 3, (2, 2), 150))
    yield _keyed(f"split {count}", lambda key: random.split(key, count))
    message = wild((), np.uint32)
    yield _keyed("fold_in", jax.vmap(random.fold_in, (0, None)), message, keys=(3,))
    shape, dtype = pick_shape(rng), pick_dtype(rng, ("uint8", "uint16", "uint32", "uint64"))
    yield _keyed(f"bits {shape} {dtype}", lambda key: random.bits(key, shape, dtype))
    yield _keyed("uniform", jax.vmap(lambda key: random.uniform(key, (3,))), keys=(2,))

    def moved(keys, i):
        keys = jnp.concatenate([keys[::-1], keys[i][None]]).at[i].set(keys[0])
        return jnp.where(i > 0, keys.reshape(2, 2).T, keys[jnp.array([[i], [1]])])

    yield _keyed("moved keys", moved, whole((), np.int32, 0, 2), keys=(3,))
    yield _keyed("filled keys", jnp.take, whole((4,), np.int32, -6, 6), keys=(3,))


def gammas(rng):
    """A draw that one engine rejects and the other accepts would differ, but that is rare."""
    shapes, close = between((3,), pick_dtype(rng, FLOATS), 0.3, 9), {"ulps": 300, "scale": 1.0}
    draw = pick(rng, (random.gamma, random.loggamma))

    def slopes(key, a):
        return jnp.stack(jax.jvp(lambda a: draw(key, a, dtype=a.dtype), (a,), (jnp.ones_like(a),)))

    yield _keyed(draw.__name__, slopes, shapes, **close)
    yield _keyed("poisson", random.poisson, between((2,), np.float32, 0, 30))


def distributions(rng):
    n, dtype = pick(rng, (2, 5, 20)), pick_dtype(rng, FLOATS)
    positive, close = between((n,), dtype, 0.3, 4), {"ulps": 500, "scale": 1.0}
    for draw in (random.normal, random.gumbel, random.exponential, random.laplace, random.logistic):
        yield _keyed(draw.__name__, lambda key, draw=draw: draw(key, (n,), dtype), **close)
    for name, draw in {
        "categorical": random.categorical,
        "bernoulli": lambda key, x: random.bernoulli(key, x / 4),
        "randint": lambda key, x: random.randint(key, (n,), -3, (9 * x).astype(int)),
        "choice": lambda key, x: random.choice(key, n, (3,), p=x / x.sum()),
        "distinct choice": lambda key, x: random.choice(key, n, (2,), False, x / x.sum()),
        "permutation": random.permutation,
        "binomial": lambda key, x: random.binomial(key, 40, x / 4),
        "beta": lambda key, x: random.beta(key, x, x[::-1], dtype=dtype),
        "dirichlet": lambda key, x: random.dirichlet(key, x, dtype=dtype),
        "t": lambda key, x: random.t(key, 2 + x, (n,), dtype),
        "truncated": lambda key, x: random.truncated_normal(key, -1, x / 2, dtype=dtype),
        "multivariate": lambda key, x: random.multivariate_normal(
            key, x, jnp.diag(x) + 1, None, dtype
        ),
    }.items():
        yield _keyed(name, draw, positive, **close)


@jax.custom_vjp
def _doubled(x):
    return 2 * x


_doubled.defvjp(lambda x: (2 * x, None), lambda _, slope: (3 * slope,))


def calls(rng):
    x = whole(pick_shape(rng, empty=False), pick_dtype(rng, FLOATS))

    def wrapped(x):
        y = ad_checkpoint.checkpoint_name(jax.jit(jax.nn.relu)(x), "y")
        y = lax.cond(x.sum() > 0, lambda y: y * y, jnp.negative, y)
        return (jax.checkpoint(lambda y: y * y)(y) * _doubled(x) + lax.stop_gradient(x) * x).sum()

    yield Case("wrapped", wrapped, x, any_zero=True)
    yield Case("gradient", jax.grad(wrapped), x, any_zero=True)
    yield Case("copies", lambda x: lax.optimization_barrier((jnp.copy(x), jax.device_put(x))), x)

    for length in (0, 1, 5):
        reverse, unroll = bool(rng.integers(2)), pick(rng, (1, 2, True))

        def scanned(x, xs, reverse=reverse, unroll=unroll):
            return lax.scan(lambda c, y: (c * y + x, c), x, xs, reverse=reverse, unroll=unroll)

        xs = whole((length, *x.shape), x.dtype)
        yield Case(f"scan {reverse=} {unroll=}", scanned, x, xs, any_zero=True)

    count = whole((), np.int32, -2, 5)
    for _ in range(2):
        yield Case(
            "fori", lambda x, m, n: lax.fori_loop(m, n, lambda i, c: 2 * c + i, x), x, count, count
        )
        yield Case(
            "switch", lambda x, i: lax.switch(i, [jnp.abs, jnp.flip, lambda y: x], x + 1), x, count
        )

    def collatz(n):
        def step(state):
            return lax.cond(state[0] % 2, lambda n: 3 * n + 1, lambda n: n // 2, state[0]), state[
                1
            ] + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))

    yield Case("collatz", collatz, whole((), np.int32, 1, 99))
    yield Case(
        "batched collatz", jax.vmap(collatz), whole((pick(rng, (1, 3, 210)),), np.int32, 1, 99)
    )
    doubled = jax.vmap(jax.vmap(lambda x, n: lax.fori_loop(0, n, lambda _, c: 2 * c, x)))
    yield Case("batched fori", doubled, whole((2, 3, 9), x.dtype), whole((2, 3), np.int32))


def library(rng):
    """Functions of `jax.numpy` and its neighbours that come to several primitives."""
    n, dtype = pick(rng, (3, 6, 15)), pick_dtype(rng, FLOATS)
    x, a = between((n,), dtype, 0.1, 0.9), between((n, n), dtype, -1, 1)
    special, close = jax.scipy.special, {"ulps": 200, "scale": 1.0}
    for function in (
        *(jax.nn.softmax, jax.nn.log_softmax, jax.nn.softplus, jax.nn.gelu, jax.nn.standardize),
        *(special.logsumexp, special.entr, special.logit, special.ndtr, special.log_ndtr),
        *(special.ndtri, jnp.linalg.norm, jnp.median, jnp.var, jnp.cumsum, jnp.sort, jnp.log2),
    ):
        slopes = jax.value_and_grad(lambda x, f=function: (f(x) * x).sum())
        yield Case(getattr(function, "__name__", "function"), slopes, x, **close)

    def ridge(a, x):
        gram = a @ a.T + n * jnp.eye(n, dtype=dtype)
        factor = jax.scipy.linalg.cho_factor(gram)
        solved = jax.scipy.linalg.cho_solve(factor, x) + jnp.linalg.solve(gram + a, x)
        return solved @ x + jnp.linalg.slogdet(gram)[1]

    yield Case("ridge", jax.value_and_grad(ridge, (0, 1)), a, x, **close)
    yield Case("interp", lambda x, y: jnp.interp(x, jnp.linspace(0, 1, n), y), x, x, **close)
    for name, function in {
        "bincount": lambda i: jnp.bincount(i, length=4),
        "unique": lambda i: jnp.unique(i, size=4, return_counts=True),
        "nonzero": lambda i: jnp.nonzero(i, size=4),
        "one_hot": lambda i: jax.nn.one_hot(i, 4),
        "roll": lambda i: jnp.roll(i, i[0]),
        "repeat": lambda i: jnp.repeat(i, i, total_repeat_length=n),
        "argpartition": lambda i: jnp.argpartition(i, 1),
        "floor division": lambda i: jnp.divmod(i - 3, i[0] - 2),
        "associative_scan": lambda i: lax.associative_scan(jnp.add, i),
    }.items():
        yield Case(name, function, whole((n,), np.int32, 0, 5))
