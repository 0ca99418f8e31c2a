"""The kernel for other processors than this one."""

import sys

import jax
import jax.numpy as jnp
import llvmlite.binding
import numpy as np
import pytest
from jax import lax

from jaxbandits.engine import llvm
from jaxbandits.engine.llvm import cpu
from tests.engine import arrays
from tests.engine.cases import check
from tests.helpers import python

TABLE = np.random.default_rng(0).normal(size=(40, 9)).astype(np.float32)
SHAPES = jax.ShapeDtypeStruct(TABLE.shape, np.float32), jax.ShapeDtypeStruct((), np.uint32)


def mixed(table, seed):
    """It gathers, scatters, factors, calls libm, and loops for as long as each lane likes."""

    def step(state):
        count, sums = state
        row = jax.random.randint(jax.random.fold_in(jax.random.key(seed), count), (), 0, 40)
        return count + 1, sums.at[row].add(jnp.exp(jnp.sin(table[row])))

    sums = lax.while_loop(lambda s: s[0] < seed % 7, step, (jnp.uint32(0), table))[1]
    return jnp.linalg.cholesky(sums.T @ sums), sums.max(0) > 2


@pytest.mark.parametrize("lanes", [1, 4, 16])
def test_the_width_of_a_vector_of_seeds_changes_no_bit(monkeypatch, lanes):
    def across():
        kernel = llvm.compiled(mixed, *SHAPES).in_layout(llvm.Layout.ACROSS)
        return kernel(TABLE, np.arange(19, dtype=np.uint32))

    usual = across()
    monkeypatch.setattr(cpu.Processor, "lanes", lanes)
    assert np.isfinite(usual[0]).all()
    jax.tree.map(np.testing.assert_array_equal, across(), usual)


@pytest.mark.parametrize(
    "lanes", [4, pytest.param(8, marks=pytest.mark.long), pytest.param(16, marks=pytest.mark.long)]
)
def test_strips_of_every_width_agree_with_xla(monkeypatch, lanes):
    monkeypatch.setattr(cpu.Processor, "lanes", lanes)
    check(list(arrays.wide_arrays(rng := np.random.default_rng(lanes))), rng, lanes=5)


@pytest.mark.parametrize(
    ("triple", "name", "features", "magic"),
    [
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f", b"\x7fELF"),
        ("x86_64-unknown-linux-gnu", "x86-64", "", b"\x7fELF"),
        ("arm64-apple-darwin", "apple-m1", "", b"\xcf\xfa\xed\xfe"),
        ("x86_64-pc-windows-msvc", "haswell", "", b"d\x86"),
    ],
)
def test_it_compiles_for(monkeypatch, triple, name, features, magic):
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    other = cpu.host()._replace(triple=triple, name=name, features=features)
    monkeypatch.setattr(cpu, "host", lambda: other)
    for layout in (llvm.Layout.ACROSS, llvm.Layout.WITHIN):
        text = llvm.compiled(mixed, *SHAPES).in_layout(layout).text()
        assert cpu.machine_code(text, other).startswith(magic)


def test_the_linker_of_windows_changes_no_bit(monkeypatch, nothing_compiled):
    seeds = np.arange(19, dtype=np.uint32)
    usual = llvm.compiled(mixed, *SHAPES)(TABLE, seeds)
    assert not cpu.host()._replace(triple="x86_64-pc-windows-msvc").has_jit_link
    monkeypatch.setenv("JAXBANDITS_CACHE", "off")
    monkeypatch.setattr(cpu.Processor, "has_jit_link", False)
    jax.tree.map(np.testing.assert_array_equal, llvm.compiled(mixed, *SHAPES)(TABLE, seeds), usual)


SCATTERED = """
import mmap, random, sys, jax, numpy as np
from jaxbandits.engine import llvm
from jaxbandits.engine.llvm import cpu
cpu.Processor.has_jit_link = sys.argv[1] == "True"
exp = llvm.compiled(lambda _, x: jax.numpy.exp(x), (), jax.ShapeDtypeStruct((), np.float32))
code, maps, loaded = cpu.machine_code(exp.text, cpu.host()), [], []
random.seed(0)
for i in range(400):
    maps += [mmap.mmap(-1, 4096, prot=1 + 2 * (j % 2)) for j in range(60)]
    maps.append(mmap.mmap(-1, 2**32, flags=mmap.MAP_PRIVATE, prot=0))
    maps.pop(random.randrange(len(maps)))
    loaded.append(cpu.loaded(code))
    if i % 2:
        loaded.pop(random.randrange(len(loaded)))
print(exp((), np.zeros(1, np.float32))[0])
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="It lays out Linux's address space.")
@pytest.mark.parametrize("has_jit_link", [True, False])
def test_kernels_load_into_a_process_whose_free_pages_lie_far_apart(has_jit_link):
    done = python("-c", SCATTERED, has_jit_link, env={"JAXBANDITS_CACHE": "off"})
    assert done.stdout.split() == ["1.0"]
