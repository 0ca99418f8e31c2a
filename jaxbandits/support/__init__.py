"""Plumbing that knows no bandit: argument checks, warnings, text, files and the progress bar."""
