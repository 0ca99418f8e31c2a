"""Compares a learner with the built-in ones, on fixed suites of problems. See docs/league.md."""

from jaxbandits.leagues.entering import league
from jaxbandits.leagues.standings import League

__all__ = ["League", "league"]
