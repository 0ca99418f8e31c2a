"""A fresh process to a saved plot of five learners, on all cores."""

import os
import subprocess
import sys
import tempfile

from benchmarks.common import report, seconds

IMPORTS = "import jaxbandits as jb, jaxbandits.plots, scipy.special"
SCRIPT = """
import jaxbandits as jb
losses = jb.losses.RandomBernoulli(5, 5, 2).instance(0)
env = jb.Environment(jb.contexts.MHot(5, 2), jb.actions.MSets(5, 2), losses)
kinds = "CO2FTRL", "Exp3Tensor", "RealLinExp3", "NCFTRL", "ComBand"
learners = [getattr(jb.learners, kind)(eta=3e-3, gamma=3e-3) for kind in kinds]
jb.plots.save(jb.simulate(env, learners, horizon=10_000, seeds=16).plot(), "regret.png")
"""


def visits() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:

        def visit(script: str) -> float:
            command = [sys.executable, "-W", "ignore", "-c", script]
            env = os.environ | {"JAXBANDITS_CACHE": folder}
            return seconds(lambda: subprocess.run(command, cwd=folder, env=env, check=True))

        return {
            "first time": visit(SCRIPT),
            "second time": visit(SCRIPT),
            "imports alone": visit(IMPORTS),
        }


if __name__ == "__main__":
    runs = [visits() for _ in range(3)]
    report(
        "first_plot", [{"run": name, "seconds": min(one[name] for one in runs)} for name in runs[0]]
    )
