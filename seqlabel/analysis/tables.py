"""One table of text in Markdown, in LaTeX and for a terminal. What a cell holds is never markup."""

import dataclasses
import re
from typing import TYPE_CHECKING, Any

from seqlabel.analysis.formatting import printable

if TYPE_CHECKING:
    from rich.console import Group

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or they would be arguments of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
}


@dataclasses.dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]  # the first column is a name, and the others are set to the right
    notes: list[str]

    def markdown(self) -> str:
        header, *rows = ([_markdown(cell) for cell in row] for row in [self.headings, *self.rows])
        widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
        rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
        lines = [
            f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |"
            for row in [header, rule, *rows]
        ]
        return "\n".join([*lines, "", *map(_markdown, self.notes), ""])

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in [self.headings, *self.rows])
        lines = [
            r"% Needs \usepackage{booktabs}.",
            *(f"% {printable(note)}" for note in self.notes),
            rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""),
        ]
        return "\n".join(lines)

    def terminal(self) -> "Group":
        from rich import box, cells, console, table, text

        shown = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for number, heading in enumerate(self.headings):
            # Columns wrap between words, and never inside a figure.
            words = " ".join(printable(row[number]) for row in [self.headings, *self.rows]).split()
            side: Any = "right" if number else "left"
            shown.add_column(text.Text(heading), justify=side, min_width=max(map(cells.cell_len, words)))
        for row in self.rows:
            shown.add_row(*(text.Text(printable(cell)) for cell in row))
        return console.Group(shown, text.Text(), *(text.Text(printable(note), "dim") for note in self.notes))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    return printable(text).translate(str.maketrans(LATEX))
