"""What each engine's code for a GPU comes to. It compiles, runs nothing, and needs no GPU."""

import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxbandits as jb
from benchmarks import h100, parts
from benchmarks.common import CELLS, RATES, cell, report
from jaxbandits.engine import xla
from jaxbandits.kernels.loops import Style
from jaxbandits.runner.program import Data
from jaxbandits.runner.study import Study

L = jb.learners
PTXAS = Path(sysconfig.get_path("platlib"), "nvidia", "cuda_nvcc", "bin", "ptxas")
HORIZON, SEEDS = 100_000, 1024
Case = tuple[jb.Environment, L.Learner]


class Assembled(NamedTuple):
    """For one thread. `spilled_bytes` counts the stores of registers to local memory."""

    instructions: int
    registers: int
    local_bytes: int
    spilled_bytes: int


def assembled(ptx: str, arch: str) -> Assembled:
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "kernel.ptx")).write_text(ptx)
        command = [PTXAS, "-v", f"-arch={arch}", source, "-o", "out"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    patterns = r"(\d+) registers", r"(\d+) bytes stack frame", r"(\d+) bytes spill stores"
    figures = (max(map(int, re.findall(one, done.stderr))) for one in patterns)
    return Assembled(len(re.findall(r"^\t[a-z@].*;$", ptx, re.MULTILINE)), *figures)


def one_round(env: jb.Environment, learner: L.Learner, seeds: int = SEEDS) -> tuple[Any, ...]:
    """The body of XLA's loop over the rounds on a GPU, and then its arguments."""
    setup = Study(env, learner, HORIZON, 1).jobs[0].setup
    data, program = setup.side_by_side([setup], [seeds]).data, setup.program
    traces = program.traces(Style.FEW_LAUNCHES)
    carry = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((*x.shape, seeds), x.dtype), traces.start.shapes
    )

    def play(shared: Any, own: Any) -> Any:
        (tables, t), (values, seed, carry) = shared, own
        return traces.steps(program.joined(Data(tables, values)), seed).play(t, carry)[0]

    own = data.own, np.zeros(seeds, np.uint32), carry
    return xla.for_gpu(play), (data.shared, np.int32(1)), own


def problems() -> dict[str, Case]:
    cases = {}
    for kind in (L.CO2FTRL, L.Exp3Tensor):
        cases |= {f"{kind.name} {sizes}": (cell(*sizes), kind(**RATES)) for sizes in CELLS}
        resampled = kind(**RATES, estimator=jb.estimators.MGR(500))
        cases[f"{kind.name} {CELLS[1]}, MGR(500)"] = cell(*CELLS[1]), resampled
        cases[f"{kind.name}, routing"] = jb.instances.routing(4, 4, 3), kind(**RATES)
    return cases


def row(name: str, case: Case) -> dict[str, Any]:
    code = assembled(jb.engine.ptx(*case, horizon=HORIZON), "sm_90")._asdict()
    counts = h100.count(h100.compiled_text(*one_round(*case))) if h100.is_installed() else None
    return {"program": name} | code | (counts._asdict() if counts else {})


def main() -> None:
    report("gpu_problems", [row(*named) for named in problems().items()])
    env = jb.instances.stochastic()
    report("gpu_learners", [row(one.name, (env, one)) for one in parts.every_kind()])


if __name__ == "__main__":
    main()
