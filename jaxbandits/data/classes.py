"""Reads a column of labels as classes. Different spellings are never merged into one class."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbandits.data import columns
from jaxbandits.support.alerts import warn

_NUMBER = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,6})?|inf)", re.IGNORECASE)
_CODE = re.compile(r"[0-9]+(\.[0-9]*[1-9][0-9]*)?")  # 038 or 1.10, but not 1.0, +1 or 1e3


def read(name: str, table: pd.DataFrame) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """For one column of labels: each row's class number, and the classes in sorted order."""
    codes, labels = pd.factorize(table.iloc[:, 0].astype(object))
    if (blank := np.array([*map(columns.is_blank, labels), True])[codes]).any():
        raise columns.missing(name, table, int(blank.argmax()), 0)
    words = [unicodedata.normalize("NFC", str(one).strip()) for one in labels]  # é has two forms
    names = list(dict.fromkeys(words))
    _check_spellings(name, names)
    are_numbers = all(map(_NUMBER.fullmatch, names))
    names.sort(key=(lambda word: (Decimal(word), word)) if are_numbers else str.casefold)
    return pd.Index(names).get_indexer(words)[codes], names


def _check_spellings(name: str, words: list[str]) -> None:
    seen: dict[str | Decimal, str] = {}
    twins = []
    for word in words:
        plain = unicodedata.normalize("NFKC", word).casefold().removesuffix(".")
        meaning = Decimal(plain) if _NUMBER.fullmatch(plain) else plain
        if (other := seen.setdefault(meaning, word)) == word:
            continue
        both = f"{name} has {other!r} and {word!r}"
        if other.casefold() == word.casefold():
            raise ValueError(
                f"{both}, which differ only in letter case. Spell each one way, or if they are two "
                "classes, give the classes numbers, as pandas.factorize does."
            )
        if not isinstance(meaning, Decimal):
            raise ValueError(
                f"{both}, which differ only in a final point or in the form of their letters. "
                "Spell each one way, or if they are two classes, rename one."
            )
        if not (_CODE.fullmatch(other) and _CODE.fullmatch(word)):
            raise ValueError(
                f"{both}, which are the same number. Spell each class one way, or if they are two "
                "classes, rename one."
            )
        twins.append(both)
    if twins:
        warn(
            f"{twins[0]}, which may mean the same, but are read as two classes. If they are "
            "one, spell it one way.",
            UserWarning,
        )
