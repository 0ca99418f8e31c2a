"""The release. The build reads it here, so that a source tree needs no installed metadata."""

__version__ = "0.3.0"
