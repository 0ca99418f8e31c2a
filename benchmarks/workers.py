"""What a second worker gains and a store costs, on a study of a few minutes. Start-up counts."""

import argparse
import tempfile
from typing import Any

import jaxbandits as jb
from benchmarks.common import RATES, cell, report, seconds
from jaxbandits.runner.workers import processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2048)
    seeds, env = parser.parse_args().seeds, cell(5, 2, 5, 2)
    learners = [jb.learners.CO2FTRL(**RATES), jb.learners.Exp3Tensor(**RATES)]

    def study(**options: Any) -> float:
        taken = seconds(lambda: jb.simulate(env, learners, horizon=100_000, seeds=seeds, **options))
        for worker in processes(2):  # so that each run pays for starting and compiling
            worker.restart()
        return taken

    with tempfile.TemporaryDirectory() as folder:
        times = {"two workers and a store": study(workers=2, store=folder)}
    times["two workers"] = study(workers=2)
    # A worker process too: `workers=1` alone would stay in this one, which is slower.
    times["one worker"] = study(workers=1, executor=processes(1)[0].executor)
    rows = [
        {"run": name, "seconds": time, "over two workers": time / times["two workers"]}
        for name, time in times.items()
    ]
    report("workers", rows)


if __name__ == "__main__":
    main()
