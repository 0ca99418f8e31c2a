"""Brings the shipped results up to date, for the suites that are named or else for all."""

import sys

from jaxbandits.leagues import shipped, suites

for name in sys.argv[1:] or suites.NAMES:
    for label in shipped.update(suites.named(name)):
        print(f"{name}: {label}", flush=True)
