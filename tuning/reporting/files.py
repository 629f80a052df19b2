"""Where the report and the tables go."""

import re
from pathlib import Path

from hcan.errors import UserError
from hcan.files import code_version, digest, require_vacant, write_text
from tuning.artifacts import REPORT_FILE, ablation_folder
from tuning.findings import Findings, compare_studies
from tuning.reporting.formats import FORMATS
from tuning.reporting.tables import Table, ablation_table, comparison_table, results_table, study_titles
from tuning.study import Study

TABLES_FOLDER = "tables"
SIGNATURE = b'<meta name="generator" content="hcan-tuning">'


def require_ours(folder: Path) -> None:
    """A report may replace only an earlier one."""
    if not (folder / REPORT_FILE).is_file():
        require_vacant(folder)
    elif SIGNATURE not in (folder / REPORT_FILE).read_bytes():
        raise UserError(f"{folder / REPORT_FILE} is not a report of ours. Name a new or empty folder.")


def _write_table(table: Table, folder: Path, name: str) -> None:
    for suffix, to_text in FORMATS.items():
        write_text(folder / f"{name}.{suffix}", to_text(table))


def write_ablation_tables(findings: Findings) -> Path:
    folder = ablation_folder(findings.study, findings.key)
    _write_table(ablation_table([findings], study_titles([findings.study])), folder, "table")
    return folder


def _fingerprint(studies: list[Study]) -> str:
    contents = [[it.state.model_dump_json(), sorted(record.id for record in it.records)] for it in studies]
    return digest([code_version(), list(study_titles(studies).values()), contents])


def refresh_report(study: Study) -> Path:
    """Drawing takes seconds, so a report that shows the study as it is stays."""
    path = study.folder / REPORT_FILE
    is_current = path.exists() and _fingerprint([study]).encode() in path.read_bytes()
    return path if is_current and (study.folder / TABLES_FOLDER).exists() else write_report([study], study.folder)


def write_report(studies: list[Study], folder: Path) -> Path:
    from tuning.reporting.page import render_page  # a search does not wait for Matplotlib before it starts

    titles, by_plan = study_titles(studies), dict[str, list[Findings]]()
    for findings in (findings for study in studies for findings in Findings.all_in(study)):
        by_plan.setdefault(findings.ablation.plan, []).append(findings)
    overview = {"results": results} if (results := results_table(titles)).columns else {}
    for comparison in compare_studies(studies):
        name = re.sub(r"\W+", "-", f"comparison {titles[comparison.first]} {titles[comparison.second]}").strip("-")
        overview[name + f"-{len(overview)}" * (name in overview)] = comparison_table(comparison, titles)
    ablations = {f"ablation-{Path(plan).name}": ablation_table(found, titles) for plan, found in by_plan.items()}

    for old in (folder / TABLES_FOLDER).glob("*"):  # a paper that includes one must not keep outdated numbers
        if re.fullmatch(r"(results|(ablation|comparison)-.+)\.(md|csv|tex)", old.name):
            old.unlink(missing_ok=True)
    for name, table in (overview | ablations).items():
        _write_table(table, folder / TABLES_FOLDER, name)
    side_by_side = [table for table in ablations.values() if len(table.columns) > 1]
    page = render_page(titles, [*overview.values(), *side_by_side], _fingerprint(studies))
    write_text(folder / REPORT_FILE, page)  # last, since it vouches for the tables
    return folder / REPORT_FILE
