"""The `jaxbandits` command."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from jaxbandits import experiments, text

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
console = Console(markup=False, highlight=False, emoji=False)


@app.callback()
def main() -> None:
    """Simulate linear contextual and combinatorial bandits."""


@app.command()
def run(
    name_or_file: Annotated[str, typer.Argument(help="A bundled experiment, or a TOML file.")],
    out: Annotated[
        Path | None, typer.Option(help="The report's folder.", show_default="results/NAME")
    ] = None,
    horizon: Annotated[int | None, typer.Option(help="Replaces the file's horizon.")] = None,
    seeds: Annotated[int | None, typer.Option(help="Replaces the file's seeds.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Processes.", show_default="all cores")
    ] = None,
) -> None:
    """Run an experiment, and write its summary and figures."""
    from jaxbandits.experiments import report

    with _plain_errors():
        experiment = experiments.load(name_or_file, horizon=horizon, seeds=seeds)
        out = out or Path("results") / text.for_file_name(Path(name_or_file).stem)
        out.mkdir(parents=True, exist_ok=True)
        results = experiment.run(workers)
        _show(report.summary(experiment.cells, results))
        for cell, result in zip(experiment.cells, results, strict=True):
            for message in result.failures():
                console.print(f"{cell.name}, {cell.tuning} tuning, {message}", style="red")
        written = report.write(experiment, results, out)
        console.print(f"Wrote {', '.join(path.name for path in written)} in {out}")


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


def _show(summary: pd.DataFrame) -> None:
    for (cell, tuning), rows in summary.groupby(["cell", "tuning"], sort=False):
        first = rows.iloc[0]
        console.print(f"\n{cell}; {tuning} tuning; T = {first.horizon:,}", style="bold")
        table = Table("learner", box=box.SIMPLE_HEAD, show_edge=False)
        for heading in ("regret", "95% interval", "seeds", "eta", "gamma"):
            table.add_column(heading, justify="right")
        for row in rows.to_dict("records"):
            interval = f"{row['ci_low']:,.0f} to {row['ci_high']:,.0f}" if row["seeds"] > 1 else ""
            rates = [_short(row.get(name)) for name in ("eta", "gamma")]
            label = row["learner"] + " *" * bool(row["notes"])
            table.add_row(label, f"{row['mean']:,.1f}", interval, str(row["seeds"]), *rates)
        console.print(table)
    if summary["notes"].str.len().any():
        console.print("\n* The problem breaks an assumption of its theorem: see summary.csv.")


def _short(value: object) -> str:
    if isinstance(value, tuple):
        return "varies"
    return f"{value:.3g}" if isinstance(value, float) and not pd.isna(value) else ""
