"""What a second thread gains and a store costs, after compiling."""

import argparse
import tempfile
from typing import Any

import jaxbandits as jb
from benchmarks.common import RATES, cell, report, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=512)
    seeds, env = parser.parse_args().seeds, cell(5, 2, 5, 2)
    learners = [jb.learners.CO2FTRL(**RATES), jb.learners.Exp3Tensor(**RATES)]

    def study(horizon: int = 100_000, **options: Any) -> float:
        return seconds(lambda: jb.simulate(env, learners, horizon=horizon, seeds=seeds, **options))

    study(horizon=1)
    with tempfile.TemporaryDirectory() as folder:
        times = {"two threads and a store": study(workers=2, store=folder)}
    times |= {"two threads": study(workers=2), "one thread": study(workers=1)}
    rows = [
        {"run": name, "seconds": time, "over two threads": time / times["two threads"]}
        for name, time in times.items()
    ]
    report("workers", rows)


if __name__ == "__main__":
    main()
