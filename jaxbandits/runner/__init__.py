"""Splits a study into independent units and runs them: chunks, workers and progress."""
