"""What `worst_case` finds with its defaults on two arms, and how long it takes, on every core."""

import time

import numpy as np

import jaxbandits as jb
from benchmarks.common import compile_afresh, report

HORIZON, SEARCHES = 2000, 5


def main() -> None:
    compile_afresh()
    losses, rows = jb.losses.Bernoulli([[0.4, 0.6]]), []
    env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(2), losses)
    for kind in ("LinUCB", "CombUCB1", "TsallisINF", "Exp3"):
        learner, regrets, times = getattr(jb.learners, kind)(), [], []
        for seed in range(SEARCHES):
            began = time.perf_counter()
            regrets.append(jb.worst_case(env, learner, horizon=HORIZON, search_seed=seed).regret)
            times.append(time.perf_counter() - began)
        found = {"mean regret": float(np.mean(regrets)), "least": min(regrets)}
        rows.append({"learner": kind, **found, "first, s": times[0], "later, s": min(times[1:])})
    report("worst_case", rows)


if __name__ == "__main__":
    main()
