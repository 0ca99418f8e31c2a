"""The `jaxbandits` command."""

from jaxbandits.cli.commands import app

__all__ = ["app"]
