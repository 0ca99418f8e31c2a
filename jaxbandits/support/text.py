"""Users' text, made safe for the places that would read it as something else."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any

from jaxbandits.support import labels

METRIC_NAMES = {
    "regret": "Regret",
    "hindsight_regret": "Hindsight regret",
    "dynamic_regret": "Dynamic regret",
    "loss": "Total loss",
    "loss_per_round": "Loss a round",
    "skipped_rounds": "Skipped rounds",
    "capped_rounds": "Capped rounds",
    "stopping_time": "Stopping time",
    "simple_regret": "Simple regret",
    "error": "Error rate",
}


def for_csv(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from reading text as a formula."""
    is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if is_formula else value


def for_file_name(name: str) -> str:
    """`name` as one part of a path, on any system."""
    return re.sub(r"[^\w.\-]+", "_", name).strip(".")[:100] or "_"


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the valid word nearest to a mistyped one, or else all of them."""
    by_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_case, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"Choose from: {', '.join(by_case.values())}." if by_case else "There are none."


# pdfLaTeX stops at these, unless they are spelt as maths.
_SIGNS = "αβγδεϵζηθικλμνξπρστυφϕχψωΓΔΘΛΞΠΣΦΨΩ±≤≥≈≠∞√ℓ∈∝‖"
_COMMANDS = """
    alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
    tau upsilon varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
    pm leq geq approx neq infty surd ell in propto Vert
"""
_LATEX = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be read as options of \\
    "*": "{*}",
    "−": "$-$",
    **{sign: rf"$\{name}$" for sign, name in zip(_SIGNS, _COMMANDS.split(), strict=True)},
    **{sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}


def for_latex(words: str) -> str:
    def escaped(plain: str) -> str:
        return re.sub(r"(?<![\w-])-(?=\d)", "−", plain).translate(str.maketrans(_LATEX))

    return _around_maths(words, escaped, lambda maths: re.sub(r"(?<!\\)([%&#])", r"\\\1", maths))


def for_markdown(words: str) -> str:
    def escaped(plain: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", plain)

    def without_marks(maths: str) -> str:
        """A bar would end the cell, and < could open a tag."""
        return maths.replace(r"\|", r"\Vert ").replace("|", r"\vert ").replace("<", r"\lt ").strip()

    return _around_maths(words, escaped, without_marks)


def _around_maths(words: str, text: Callable[[str], str], maths: Callable[[str], str]) -> str:
    line = " ".join(words.split())
    if not isinstance(words, labels.Math):
        return text(line)
    return "".join(
        f"${maths(piece)}$" if i % 2 else text(piece.replace(r"\$", "$"))
        for i, piece in enumerate(labels.pieces(line))
    )


def duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, length = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{seconds / length:,.0f} {name}"


def metric_name(metric: str, lower: bool = False) -> str:
    """A trace, or a metric of the user's, keeps its own."""
    name = METRIC_NAMES.get(metric)
    return metric if name is None else name.lower() if lower else name
