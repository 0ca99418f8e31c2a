"""Bandit problems from your own tables.

Every table is checked for columns that are not data. A column that is certainly not data is left
out, and `env.about` says so. A column that only might not be data is refused, until you name it in
`drop` or in `use`. Most of these checks need about a dozen rows.

These columns are left out:

- In any table: a count of the rows from 0 or 1; a column of distinct values with a name like
  `index` or `id`; and an unnamed index, as pandas writes it.
- Among features: the column of labels itself.
- Among arms: dates, times and text; and a total or an average that is also named as one.

These columns are refused:

- In any table: whole numbers in strict order; a column that holds each number of a range once; and
  an unnamed first column of fractions or repeated numbers.
- Among features: the labels under another name or coding; and numbers that look like dates, or like
  times in order.
- Among arms: the sum or the mean of the other columns; a column that is named like a time, counts
  like a clock or only moves one way; and a column with values in the thousands that is over 100
  times as large as the others.

In a file or a data frame, a row that summarises the others is refused too, unless
`check_totals=False`. That means any of these rows:

- A last row called `Total`, `Average` or the like.
- A row whose label names a statistic of the rows above, such as `Subtotal` or `Max`, and whose
  values equal that statistic.
- A row with a blank label that equals the sum or the mean of the rows above.
- A first or last row that equals the sum of three or more others, up to the printed rounding, and
  is larger than each of them in some column.

A row of means that has nothing to mark it is read as data.
"""

from jaxbandits.data.evaluation import evaluate
from jaxbandits.data.files import from_csv, read_csv
from jaxbandits.data.logs import from_log
from jaxbandits.data.problems import from_labels, from_losses
from jaxbandits.data.roads import from_tntp

__all__ = [
    "evaluate",
    "from_csv",
    "from_labels",
    "from_log",
    "from_losses",
    "from_tntp",
    "read_csv",
]
