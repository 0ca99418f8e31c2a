"""A run's code for a GPU, to read or to assemble."""

from jaxbandits.engine.llvm import cuda
from jaxbandits.engine.llvm.gpu import GpuKernel
from jaxbandits.game.environment import Environment
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.runner import engines
from jaxbandits.runner.study import Study
from jaxbandits.support import checks


def ptx(env: Environment, learner: Learner, *, horizon: int, arch: str = "sm_90") -> str:
    """The PTX that `simulate` launches on an NVIDIA GPU, in which a thread plays one seed.

    It needs no GPU and no CUDA toolkit. It raises `NotImplementedError` for code that the kernel
    engine cannot translate.

    Args:
        env: The environment.
        learner: One learner. Its floats are arguments of the code, so a grid shares it.
        horizon: The number of rounds.
        arch: From "sm_50" to "sm_90". Newer GPUs run the code for "sm_90".
    """
    checks.instance("learner", learner, Learner, "jb.learners.CO2FTRL()")
    checks.one_of("arch", arch, tuple(f"sm_{one}" for one in cuda.CAPABILITIES))
    if isinstance(learner, FromNumPy):
        raise ValueError("learner is a FromNumPy learner, which runs in Python and has no PTX.")
    program = Study(env, learner, horizon, 1).jobs[0].setup.program
    chunks = engines.Chunks(program, 0)
    with program.in_its_precision():
        return GpuKernel(chunks, *chunks.shapes(), arch).ptx.decode()
