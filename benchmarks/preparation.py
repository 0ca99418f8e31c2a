"""How the preparation of features changes the mistakes of a ridge learner and an estimator learner.

It takes scikit-learn's four tables, and any CSV files that are named as PATH:LABELS.
"""

import argparse
import functools
from typing import Any

from sklearn import datasets

import jaxbandits as jb
from benchmarks.common import report

L = jb.learners
LEARNERS = {
    "LinUCB": L.LinUCB(),
    "RealLinExp3": jb.grid(L.RealLinExp3(gamma=0.05), eta=[0.003, 0.01, 0.03, 0.1]),
}
PREPARATIONS = {"default": True, "whiten": "whiten"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", metavar="PATH:LABELS")
    loaders: dict[str, Any] = {
        name: functools.partial(
            jb.data.from_labels, *getattr(datasets, f"load_{name}")(return_X_y=True)
        )
        for name in ("iris", "wine", "breast_cancer", "digits")
    }
    for path, _, labels in (one.rpartition(":") for one in parser.parse_args().files):
        loaders[path] = functools.partial(jb.data.from_csv, path, labels)
    rows = []
    for name, load in loaders.items():
        rows.append(row := {"table": name})
        for label, prepare in PREPARATIONS.items():
            env = load(prepare=prepare)
            result = jb.simulate(env, LEARNERS, horizon=3000, seeds=16, record=1, progress=False)
            least = result.summary().loss_per_round.groupby("learner").min()
            row |= {f"{learner}, {label}": rate for learner, rate in least.items()}
    report("preparation", rows)


if __name__ == "__main__":
    main()
