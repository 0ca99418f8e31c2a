"""A study that lasts some seconds on any machine. As a script: STORE HORIZON WORKERS."""

import dataclasses
import signal
import sys
import time

import jaxbandits as jb
from jaxbandits.runner import batches

whole_task = batches.Batch.task


def short_task(unit, *arguments):
    time.sleep(0.02)
    unit.chunk = 100
    return dataclasses.replace(whole_task(unit, *arguments), seconds=0)


def study(horizon, **options):
    grid = jb.grid(jb.learners.CO2FTRL(), eta=[0.001, 0.003])
    return jb.simulate(jb.instances.stochastic(), grid, horizon=horizon, seeds=200, **options)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
    store, horizon, workers = sys.argv[1], *map(int, sys.argv[2:])
    batches.SECONDS_BETWEEN_SAVES = 0
    if horizon < 10**6:
        batches.Batch.task = short_task
    study(horizon, workers=workers, store=store)
