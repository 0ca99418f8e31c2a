"""`python -m jaxbandits`."""

from jaxbandits.cli import app

app(prog_name="jaxbandits")
