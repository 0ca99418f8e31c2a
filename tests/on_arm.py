"""For `make test-arm`: plays a few learners, and holds them to the regrets of another processor.

`python -m tests.on_arm save FILE` writes those, and `compare FILE` reads them on the ARM.
"""

import platform
import sys
import warnings

import numpy as np

import jaxbandits as jb

L = jb.learners

if __name__ == "__main__":
    mode, file = sys.argv[1:]
    warnings.simplefilter("ignore", jb.AssumptionWarning)
    learners = [L.CO2FTRL(0.05, 0.05), L.Exp3Tensor(0.05, 0.05), L.LinUCB(), L.CombTS()]
    env = jb.instances.stochastic(d=3, K=4, m=2)
    result = jb.simulate(env, learners, horizon=300, seeds=32, engine="kernel", progress=False)
    regrets = result.regret.values[:, :, -1]
    print(platform.machine(), regrets.mean(1))
    if mode == "save":
        np.save(file, regrets)
    else:
        assert platform.machine() in ("aarch64", "arm64")
        # Rounding may flip an action, after which that seed takes another path.
        assert (np.isclose(regrets, np.load(file), rtol=1e-4).mean(1) >= 0.9).all()
