"""Runs a function of one seed for many seeds. It knows nothing of bandits."""
