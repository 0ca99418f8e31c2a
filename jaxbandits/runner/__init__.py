"""Splits a study into independent batches and runs them: chunks, workers and progress."""
