"""Every primitive that the kernel translates, against XLA, on seeded random cases."""

import functools

import jax
import numpy as np
import pytest
from jax.extend import core

from jaxbandits.engine.llvm.expansions import EXPANSIONS
from jaxbandits.engine.llvm.rules import RULES
from tests.engine import arrays, composites, elementwise
from tests.engine.cases import check, shapes

QUICK = [
    elementwise.arithmetic,
    elementwise.conversions,
    elementwise.functions,
    arrays.layouts,
    arrays.gathers,
    arrays.scatters,
    arrays.reductions,
    arrays.products,
    arrays.long_axes,
    arrays.orders,
    arrays.matrices,
    arrays.decompositions,
    arrays.wide_arrays,
    composites.keys,
    composites.calls,
]
SLOW = [
    elementwise.special_functions,
    composites.gammas,
    composites.distributions,
    composites.library,
]


def sweep(quick, slow, seeds):
    return [
        pytest.param(
            family,
            seed,
            id=f"{family.__name__}-{seed}",
            marks=[pytest.mark.long] if seed or family in slow else [],
        )
        for seed in range(seeds)
        for family in quick + slow
    ]


@pytest.mark.parametrize(("family", "seed"), sweep(QUICK, SLOW, 4))
def test_primitives_agree_with_xla(family, seed):
    rng = np.random.default_rng(seed)
    places = ("own",) if seed % 4 == 1 else ("own", "own", "own", "shared", "constant")
    with jax.enable_x64(seed % 3 != 2), jax.threefry_partitionable(seed % 4 != 3):
        check(list(family(rng)), rng, places, lanes=203 if family in QUICK[:3] else 21)


NEWER = {"atanpi", "call_hi_primitive", "cospi", "empty", "fmuladd", "log2", "one_minus_square"}
NEWER |= {"polynomial", "random_gamma_grad", "random_poisson", "sinpi"}
OLDER = {"empty2"}


def primitives(jaxpr, found):
    for eqn in jaxpr.eqns:
        name, inner = eqn.primitive.name, list(core.jaxprs_in_params(eqn.params))
        if name in EXPANSIONS and name not in found:
            expansion = functools.partial(EXPANSIONS[name], **eqn.params)
            inner.append(jax.make_jaxpr(expansion)(*shapes([v.aval for v in eqn.invars])).jaxpr)
        found.add(name)
        for one in inner:
            primitives(one, found)


def test_every_rule_and_expansion_has_a_case():
    found = set()
    missing = {*RULES, *EXPANSIONS} - (NEWER if jax.__version_info__ < (0, 12) else OLDER)
    for case in (case for family in QUICK + SLOW for case in family(np.random.default_rng(0))):
        primitives(jax.make_jaxpr(case.function)(*shapes(case.operands)).jaxpr, found)
        if not (missing := missing - found):
            break
    assert not missing
