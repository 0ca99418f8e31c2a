"""Random programs. Their values stay small whole numbers, so every order of summing is exact."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.engine.cases import Case, pick, whole


def _wrapped(x):
    return x - 8 * jnp.round(x / 8) if x.dtype.kind == "f" else lax.rem(x, x.dtype.type(5))


class Block:
    """A run of random steps, each of which reads earlier `values` and adds to them.

    `counters` are integer arguments and loop counters, which all lanes may share. The body of a
    loop or branch has a seed of its own, so it is the same however often JAX traces it.
    """

    def __init__(self, seed, values, counters, sizes, depth, differentiable):
        self.rng = np.random.default_rng(seed)
        self.values, self.counters = list(values), list(counters)
        self.sizes, self.depth, self.differentiable = sizes, depth, differentiable
        self.dtype = self.values[0].dtype

    def run(self, steps):
        plain = [self.combine, self.combine, self.choose, self.move, self.reduce, self.multiply]
        plain += [self.read, self.write, self.write, self.order, self.revise, self.map]
        nested = [self.scan, self.scan, self.branch] + [self.repeat] * (not self.differentiable)
        for _ in range(steps):
            step = pick(self.rng, nested if self.rng.random() < 0.15 * self.depth else plain)
            self.values += jax.tree.leaves(step())
        return self

    def body(self, shapes):
        """A function of more values and counters, with results of these shapes."""
        seed, outer = self.rng.integers(2**32), list(self.values)
        settings = self.sizes, self.depth - 1, self.differentiable

        def function(values, *counters):
            block = Block(seed, outer + list(values), [*self.counters, *counters], *settings)
            block.run(3)
            return [block.value(shape) for shape in shapes]

        return function

    def shape(self, least=0):
        return tuple(pick(self.rng, self.sizes) for _ in range(self.rng.integers(least, 3)))

    def recent(self, values):
        return values[-min(self.rng.geometric(0.3), len(values))]

    def value(self, shape=None):
        if shape is None:
            return self.recent(self.values)
        fitting = [x for x in self.values if x.shape == shape]
        if fitting and self.rng.random() < 0.75:
            return self.recent(fitting)
        x = self.value()
        if x.shape == shape[len(shape) - x.ndim :]:
            return jnp.broadcast_to(x, shape)
        return x.T if x.shape == shape[::-1] else jnp.resize(x, shape)

    def array(self):
        x = self.value()
        x = x if x.ndim else self.value(self.shape(1))
        return x, int(self.rng.integers(x.ndim))

    def index(self):
        if self.rng.random() < 0.6:
            return self.recent(self.counters)
        return self.value(()).astype(np.int32)

    def combine(self):
        x = self.value()
        y = self.value(x.shape) if self.rng.random() < 0.8 else self.index().astype(self.dtype)
        return _wrapped(
            pick(self.rng, (jnp.add, jnp.subtract, jnp.multiply, jnp.maximum))(x, y) + 1
        )

    def choose(self):
        x = self.value()
        condition = x > self.value(x.shape) if self.rng.random() < 0.6 else self.index() > 0
        return jnp.where(condition, self.value(x.shape), -x)

    def move(self):
        x, axis = self.array()
        return pick(
            self.rng,
            (
                lambda: x.T,
                lambda: jnp.flip(x, axis),
                lambda: jnp.roll(x, 1, axis),
                lambda: x.reshape(x.shape[::-1]),
                lambda: lax.index_in_dim(x, -1, axis, keepdims=False),
                lambda: lax.pad(x, self.value(()), [(1, -1, 0)] * x.ndim),
                lambda: jnp.concatenate([x[1:], self.value(x.shape)[:1]]),
            ),
        )()

    def reduce(self):
        x, axis = self.array()
        # The gradient of a maximum is shared among ties, in fractions that are not exact.
        functions = (jnp.sum, jnp.cumsum, jnp.argmax) + (jnp.max,) * (not self.differentiable)
        return _wrapped(pick(self.rng, functions)(x, axis).astype(self.dtype))

    def multiply(self):
        x, axis = self.array()
        y = self.value((x.shape[axis], *self.shape()[:1]))
        return _wrapped(jnp.tensordot(x, y, (axis, 0)))

    def indices(self):
        if self.rng.random() < 0.6:
            return self.index()
        return self.value(self.shape(1)[:1]).astype(np.int32)

    def read(self):
        x, axis = self.array()
        if self.rng.random() < 0.5:
            return lax.dynamic_index_in_dim(x, self.index(), axis, keepdims=False)
        return x.at[self.indices()].get(mode=pick(self.rng, ("clip", "fill")), fill_value=2)

    def write(self):
        x, axis = self.array()
        if self.rng.random() < 0.4:
            update = self.value(x.shape[:axis] + x.shape[axis + 1 :])
            return lax.dynamic_update_index_in_dim(x, update, self.index(), axis)
        where = self.indices()
        update = self.value(where.shape + x.shape[1:])
        if where.ndim or self.rng.random() < 0.5:
            return _wrapped(x.at[where].add(update))
        return x.at[where].set(update)

    def revise(self):
        """A row is put back changed, while the old or the new one may still be read."""
        x, i = self.array()[0] + 1, self.index()
        old = lax.dynamic_index_in_dim(x, i, keepdims=False)
        other = pick(self.rng, (self.value(old.shape), jnp.flip(old), old.sum()))
        new = _wrapped(old - other) if self.rng.random() < 0.3 else jnp.maximum(old, other)
        changed = lax.dynamic_update_index_in_dim(x, new, i, 0)
        return [*pick(self.rng, ((), (), (old,), (new,), (x,))), changed]

    def map(self):
        x, other = self.array()[0], self.value()
        return lax.map(lambda row: _wrapped(row * row.sum() + other.sum()), x)

    def order(self):
        x, axis = self.array()
        return jnp.take_along_axis(self.value(x.shape), jnp.argsort(x, axis), axis)

    def carry(self):
        """Some values, and a step for them that may update in place, swap, or keep them."""
        first = self.value()
        start = [first, self.value(first.shape), self.value()][: self.rng.integers(1, 4)]
        body = self.body([x.shape for x in start])
        style = pick(self.rng, ("new", "new", "swapped", "updated", "kept"))

        def step(old, extra, counter):
            new = body([*extra, *old], counter)
            if style == "updated" and first.ndim:
                new[0] = old[0].at[counter].set(new[0][0])
            if style in ("swapped", "updated") and len(old) > 1:
                new[1] = old[0]
            if style == "swapped" and len(old) > 1:
                new[0] = old[1]
            return [*new[:-1], old[-1]] if style == "kept" and len(old) > 1 else new

        return start, step

    def scan(self):
        length = min(self.sizes)
        xs = self.value((length, *self.shape()[:1]))
        (start, step), reverse = self.carry(), bool(self.rng.integers(2))

        def body(old, inputs):
            new = step(old, inputs[:1], inputs[1])
            return new, [x[0] if x.ndim == 2 else x for x in (old[0], new[-1])]

        return lax.scan(body, start, (xs, jnp.arange(length, dtype=np.int32)), reverse=reverse)

    def repeat(self):
        (start, step), count = self.carry(), self.index()
        if self.rng.random() < 0.5:
            return lax.fori_loop(np.int32(0), count, lambda i, old: step(old, [], i), start)
        return lax.while_loop(
            lambda state: (state[0] < 4) & (state[1][0].sum() % 3 != count),
            lambda state: (state[0] + 1, step(state[1], [], state[0])),
            (np.int32(0), start),
        )[1]

    def branch(self):
        operands = [self.value(), self.value()]
        branches = [self.body([x.shape for x in operands]), lambda operands: operands]
        if self.rng.random() < 0.5:
            return lax.cond(self.index() > 0, *branches, operands)
        return lax.switch(
            self.index(), [*branches, self.body([x.shape for x in operands])], operands
        )


def _program(rng, dtype, steps, differentiable):
    seed, sizes = (
        rng.integers(2**32),
        pick(rng, ((2, 3), (3, 4), (3, 17), (4, 15), (8, 37), (2, 110))),
    )
    if max(sizes) > 100:
        sizes = (sizes[0], sizes[0], sizes[1])
    shapes = [(), sizes[:1], sizes[-1:], (sizes[0], sizes[-1]), sizes[-1:] * 2]

    def function(i, j, *values):
        return (
            Block(seed, values, [i, j], sizes, 2, differentiable).run(steps).values[len(values) :]
        )

    def gradient(i, j, *values):
        total = lambda values: sum((x * x).sum() for x in function(i, j, *values))  # noqa: E731
        return jax.value_and_grad(total)(values)

    def last(*operands):
        """With few results, the others can be fused or overwritten."""
        return function(*operands)[-3:]

    chosen = gradient if differentiable else pick(rng, (function, last, last))
    operands = [whole((), np.int32, -1, 4)] * 2 + [whole(shape, dtype) for shape in shapes]
    return Case(f"program {seed}", chosen, *operands, any_zero=True)


def programs(rng):
    for dtype in (np.float32, np.float32, np.int32):
        yield _program(rng, dtype, 12, differentiable=False)


def gradients(rng):
    yield _program(rng, np.float64, 7, differentiable=True)
