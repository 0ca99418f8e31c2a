"""The size of one seed's round, read from its trace. It is rough, and only plans the work."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from jax.extend import core

_SECONDS_AN_OPERATION = 3e-11
_FEWEST_LANES = 8  # fewer take no less time
_LAPACK = frozenset({"cholesky", "lu", "eigh", "svd", "qr"})


class Footprint(NamedTuple):
    """What a round computes.

    Attributes:
        fixed: Entries computed outside loops of unknown length.
        looped: Entries computed in one turn of those.
        widest: Entries in the largest array computed.
        carried: Entries in the results.
        factors: Whether XLA would call LAPACK.
    """

    fixed: int
    looped: int
    widest: int
    carried: int
    factors: bool

    @property
    def seed_bytes(self) -> int:
        return 32 * self.widest + 16 * self.carried

    def seconds(self, lanes: int, turns: int) -> float:
        """One core's time for a round of so many lanes, if open loops take so many turns."""
        operations = self.fixed + turns * self.looped
        return max(lanes, _FEWEST_LANES) * operations * _SECONDS_AN_OPERATION


def footprint(jaxpr: core.Jaxpr) -> Footprint:
    arrays = list(_arrays(jaxpr))
    return Footprint(
        fixed=sum(one.size * one.repeats for one in arrays if not one.looped),
        looped=sum(one.size * one.repeats for one in arrays if one.looped),
        widest=max(one.size for one in arrays),
        carried=sum(map(_size, jaxpr.outvars)),
        factors=any(one.primitive in _LAPACK for one in arrays),
    )


class _Array(NamedTuple):
    primitive: str
    size: int
    repeats: int
    looped: bool


def _arrays(jaxpr: core.Jaxpr, repeats: int = 1, looped: bool = False) -> Iterator[_Array]:
    for eqn in jaxpr.eqns:
        name, inner = eqn.primitive.name, list(core.jaxprs_in_params(eqn.params))
        for one in inner:
            yield from _arrays(
                one, repeats * eqn.params.get("length", 1), looped or name == "while"
            )
        # A table with one row replaced is not computed anew.
        made = eqn.invars[1:2] if name == "dynamic_update_slice" else eqn.outvars
        yield from (_Array(name, _size(one), repeats, looped) for one in made if not inner)


def _size(atom: core.Var | core.Literal) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))
