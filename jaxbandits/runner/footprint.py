"""The size of one seed's round, read from its trace. It is rough, and only plans the work."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from jax.extend import core

_SECONDS_AN_OPERATION = 3e-11
_FEWEST_LANES = 8  # fewer take no less time
_LAPACK = frozenset(
    {
        *("cholesky", "eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu"),
        *("ormqr", "qr", "schur", "svd", "triangular_solve", "tridiagonal", "tridiagonal_solve"),
    }
)


class Footprint(NamedTuple):
    """What a round computes.

    Attributes:
        fixed: Entries computed outside loops of unknown length.
        looped: Entries computed in one turn of those.
        widest: Entries in the largest array computed.
        carried: Entries in the results.
        products: Multiplications in products and factorings of matrices, in one turn of any loop.
        operations: Operations on arrays outside loops of unknown length, and `looped_operations`
            those in one turn of them.
    """

    fixed: int
    looped: int
    widest: int
    carried: int
    products: int
    operations: int
    looped_operations: int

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
        products=sum(one.size * one.terms * one.repeats for one in arrays),
        operations=sum(one.repeats for one in arrays if not one.looped),
        looped_operations=sum(one.repeats for one in arrays if one.looped),
    )


def calls_lapack(jaxpr: core.Jaxpr) -> bool:
    """Under XLA, on a CPU."""
    return any(one.primitive in _LAPACK for one in _arrays(jaxpr))


class _Array(NamedTuple):
    primitive: str
    size: int
    terms: int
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
        for atom in () if inner else made:
            yield _Array(name, _size(atom), _terms(eqn), repeats, looped)


def _terms(eqn: core.JaxprEqn) -> int:
    """The products summed for each entry of the result."""
    if eqn.primitive.name == "dot_general":
        (summed, _), _ = eqn.params["dimension_numbers"]
        return math.prod(eqn.invars[0].aval.shape[axis] for axis in summed)  # type: ignore[attr-defined]
    share = {"cholesky": 6, "triangular_solve": 2}.get(eqn.primitive.name)
    return eqn.invars[0].aval.shape[-1] // share if share else 0  # type: ignore[attr-defined]


def _size(atom: core.Var | core.Literal) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))
