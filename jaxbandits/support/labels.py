"""Labels, which are text unless the user says that they hold maths."""

import re
import textwrap
from collections.abc import Iterable

_DOLLAR = re.compile(r"(?<!\\)\$")
_WORD = re.compile(r"(?:\\\$|\$(?:\\\$|[^$])*\$|\S)+")


class Math(str):
    r"""A label in which what stands between two `$` is maths, in plots and in tables.

    The rest stays text, and `\$` is a dollar. The maths is what matplotlib's mathtext can draw.

    >>> import jaxbandits as jb
    >>> learners = {jb.plots.Math(r"Exp3, $\eta = 10^{-2}$"): jb.learners.Exp3(eta=0.01)}
    """

    def __new__(cls, label: str) -> "Math":
        from matplotlib.mathtext import MathTextParser

        if not isinstance(label, str):
            raise TypeError(f'Math takes text, as in Math(r"$\\eta$"); got {label!r}.')
        if re.search(r"[\a\b\f\r\t\v]", label) or "\n" in "".join(pieces(label)[1::2]):
            raise ValueError(
                f"Math got {label!r}, in which Python took a backslash for a control character. "
                'Write it as a raw string: Math(r"...").'
            )
        if len(pieces(label)) % 2 == 0:
            raise ValueError(f"Math got an unpaired $ in {label!r}. Write a dollar as \\$.")
        try:
            for formula in pieces(label)[1::2]:
                MathTextParser("path").parse(f"${formula}$")
        except ValueError as error:
            raise ValueError(f"Math cannot draw {label!r}. Fix it here:{error}") from None
        return super().__new__(cls, label)


def trusted(label: str) -> Math:
    """A `Math` that was checked when it was first made."""
    return str.__new__(Math, label)


def pieces(label: str) -> list[str]:
    """Text and maths in turn, without the `$` between them."""
    return _DOLLAR.split(label)


def joined(*parts: str) -> str:
    """It is a `Math` if any part is one."""
    if not any(isinstance(part, Math) for part in parts):
        return "".join(parts)
    return trusted("".join(x if isinstance(x, Math) else x.replace("$", r"\$") for x in parts))


def restored(names: Iterable[str], originals: Iterable[str]) -> list[str]:
    """`names` as `originals` has them. pandas and NumPy turn a `Math` into plain text."""
    known: dict[str, str] = {one: one for one in originals if isinstance(one, Math)}
    return [known.get(name, name) for name in names]


def wrapped(label: str, letters: int) -> str:
    """In lines of about so many letters. Maths is never broken."""
    if not isinstance(label, Math):
        return "\n".join(textwrap.fill(line, letters) for line in label.splitlines())
    lines, used = [""], 0
    for word in _WORD.findall(label):
        width = len(re.sub(r"[${}^_]", "", re.sub(r"\\[A-Za-z]+", "x", word)))
        if used and used + width > letters:
            lines, used = [*lines, ""], 0
        lines[-1], used = f"{lines[-1]} {word}".lstrip(), used + width + 1
    return trusted("\n".join(lines))
