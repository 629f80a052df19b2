import csv
import shutil
import subprocess
from statistics import mean

import pytest
from markdown_it import MarkdownIt

from tests.tuning.conftest import HOSTILE
from tuning.findings import Score
from tuning.reporting.formats import to_markdown
from tuning.reporting.tables import Column, Table


def test_csv_has_exact_numbers_their_runs_and_no_formula(ablated):
    with (ablated.folder / "tables/ablation-plan.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert rows[2]["model"] == f"'{HOSTILE}"
    for row, variant in zip(rows[1:], ablated.answer["variants"][1:], strict=True):
        assert (float(row["toy mean"]), float(row["toy delta"])) == (mean(variant["test_f1"]), variant["delta"])
        assert (row["toy runs"].split(), row["toy verdict"]) == (variant["runs"], variant["verdict"])


@pytest.mark.parametrize("name", [HOSTILE, "_a_ *b* `c` ~~d~~", "[a](b) ![a](b) &amp; a\\|b", "no_kl"])
def test_markdown_shows_a_name_as_it_was_typed(name):
    text = to_markdown(Table("t", [Column("c", {name: Score([1])}, [])]))
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    cells = [[(it.type, it.content) for it in block.children] for block in blocks if block.type == "inline"]
    assert [("text", name)] in cells


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler")
def test_latex_compiles_and_shows_a_name_as_it_was_typed(ablated, tmp_path):
    tables = "".join(path.read_text() for path in (ablated.folder / "tables").glob("*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for expected in "=<img src=x onerror=alert(1)> 50%", r"& $x$ | \input{y} #", "λ--σ", "[alpha]=2", "Majority class":
        assert expected in text
