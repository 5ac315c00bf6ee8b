"""Numbers as spreadsheets write them: decimal commas, grouped digits, percentages and error values."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from rlverdict.formats.metrics.rows import nonfinite
from rlverdict.model.errors import UnreadableError
from rlverdict.model.secrets import echoed

_SPACES = str.maketrans({"\u2212": "-", "\u2013": "-"} | dict.fromkeys(" \u00a0\u202f\u2009'\u2019"))
_ERROR_VALUES = {"#num!", "#div/0!"}
_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)  # 1.234: a fraction, or a thousand?
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?", re.ASCII),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", re.ASCII),
}


def _bare(cell: str) -> str:
    return cell.strip().translate(_SPACES).removesuffix("%")


class CellNumbers:
    """Reads the cells of one table, whose unambiguous cells settle what its marks mean."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        self._decimal = {"."} if separator == "," else set()
        self._grouping: set[str] = set()
        for text in map(_bare, cells):
            if _EITHER.fullmatch(text):
                continue
            if _PLAIN.fullmatch(text):
                self._decimal.update(mark for mark in ".," if mark in text)
            else:
                self._grouping.update(mark for mark, form in _GROUPED.items() if form.fullmatch(text))
        self._separator = separator

    def read(self, cell: str, whole: bool = False) -> float | None:
        """The cell's number, or None for text. `whole` says that it cannot be a fraction."""
        text = _bare(cell)
        if (special := math.nan if text.lower() in _ERROR_VALUES else nonfinite(text)) is not None:
            return special
        if text.startswith("(") and text.endswith(")"):  # an accountant's minus
            text = "-" + text[1:-1]
        if either := _EITHER.fullmatch(text):
            text = text.replace(either[1], "" if self._groups(either[1], cell, whole) else ".")
        elif _PLAIN.fullmatch(text):
            text = text.replace(",", ".")
        elif mark := next((mark for mark, form in _GROUPED.items() if form.fullmatch(text)), None):
            text = text.replace(mark, "").replace(",", ".")
        else:
            return None
        return float(text) / 100 if cell.rstrip().endswith("%") else float(text)

    def _groups(self, mark: str, cell: str, whole: bool) -> bool:
        if mark in self._grouping and mark not in self._decimal:
            return True
        if mark in self._decimal or not self._decimal:
            return False
        if whole or self._separator == ",":
            return True
        raise UnreadableError(
            f"{echoed(cell, 40)!r} could be a fraction or thousands, as other cells use the other decimal mark;"
            " save the table without digit grouping"
        )
