"""Kernels on plain arrays. They know nothing of learners, contexts or action sets."""
