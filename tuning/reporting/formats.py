"""A table as Markdown, CSV or LaTeX. Whatever users named stays text in each."""

import re
from statistics import mean, stdev

from tabulate import tabulate

from hcan.escaping import csv_text, markdown, one_line
from tuning.findings import Score
from tuning.reporting.tables import Table

SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ±×≤≥≈→∞"
SYMBOL_NAMES = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon
phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega pm times leq geq approx to infty"""
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # a row must not start with [ or *; !` is a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "−": "$-$"}
    | {symbol: f"$\\{name}$" for symbol, name in zip(SYMBOLS, SYMBOL_NAMES.split(), strict=True)}
)
CSV_FIELDS = ("mean", "sd", "seeds", "runs")
CSV_EFFECT_FIELDS = ("delta", "low", "high", "verdict", "outlook")


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", one_line(text).translate(LATEX))  # two hyphens would become a dash
    return re.sub(r"(?<!\w)-(?=\d+\.\d\d)", "$-$", escaped)


def to_markdown(table: Table, sources: bool = True) -> str:
    header, *body = ([markdown(text) for text in row] for row in [table.header, *table.body])
    parts = [f"## {markdown(table.caption)}", tabulate(body, header, "github", disable_numparse=True)]
    parts.append("\n".join(f"- {markdown(note)}" for note in table.notes))
    if sources:
        parts += ["Runs:", "\n".join(f"- {markdown(cell)}: {ids}" for cell, ids in table.sources)]
    return "\n\n".join(parts) + "\n"


def to_latex(table: Table) -> str:
    outlooks: dict[str, int] = {}  # as footnotes, since in the cells they would make the table too wide for a page

    def figure(text: str) -> str:
        text, _, outlook = text.partition(": ")
        return _latex(text) + (f"$^{{{outlooks.setdefault(outlook, len(outlooks) + 1)}}}$" if outlook else "")

    rows = [list(map(_latex, table.header)), *([_latex(name), *map(figure, texts)] for name, *texts in table.body)]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    footnotes = "".join(f" $^{{{number}}}${outlook.capitalize()}." for outlook, number in outlooks.items())
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        *(f"% Runs of {_latex(cell)}: {ids}" for cell, ids in table.sources),
        r"\begin{table*}\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{('ccl' if table.has_effects else 'c') * len(table.columns)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\caption{{{_latex(table.caption)}. {_latex(' '.join(table.notes))}{footnotes}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(table: Table) -> str:
    """Numbers are in columns of their own, and not rounded."""
    fields = CSV_FIELDS + CSV_EFFECT_FIELDS * table.has_effects
    rows: list[list[object]] = [["model", *(f"{it.title} {name}" for it in table.columns for name in fields), "notes"]]
    for row in table.rows:
        cells = [_fields(column.scores.get(row)) for column in table.columns]
        rows.append([row, *(cell.get(name) for cell in cells for name in fields), " ".join(table.notes)])
    return "\N{BYTE ORDER MARK}" + csv_text(rows)  # without it, Excel misreads UTF-8


def _fields(score: Score | None) -> dict[str, object]:
    if score is None:
        return {}
    values, effect = score.values, score.effect
    plain = mean(values), stdev(values) if values[1:] else None, len(score.runs), " ".join(it.id for it in score.runs)
    compared = (effect.delta, *effect.interval, effect.verdict, effect.outlook) if effect else ()
    return dict(zip(CSV_FIELDS + CSV_EFFECT_FIELDS, plain + compared, strict=False))


FORMATS = {"md": to_markdown, "csv": to_csv, "tex": to_latex}
