"""Where studies live."""

from pathlib import Path

from hcan.errors import UserError

RUNS = Path("runs")
STUDY_FILE = "study.json"
BEST_FILE = "best.yaml"
MODEL_FILE = "model.json"


class NoWinnerError(UserError):
    """No search has finished where one was expected."""


def is_stored(file: Path) -> bool:
    """Whether it is inside a study's or a model's folder."""
    return any((folder / name).exists() for folder in file.absolute().parents for name in (STUDY_FILE, MODEL_FILE))


def dataset_name(argument: str) -> str:
    path = Path(argument)
    return (path.resolve() if path.name in ("", "..") else path).stem


def study_folder(dataset: str, name: str) -> Path:
    if Path(name).name != name or name in ("", ".."):
        raise UserError(f"--name {name!r} must be a plain name. Use --out for a path.")
    return RUNS / dataset / name


def study_roots(datasets: list[str] | None, out: Path | None) -> list[Path]:
    """Where to look for the studies that --dataset and --out mean, without reading any data."""
    return [out] if out else [RUNS / dataset_name(name) for name in datasets] if datasets else [RUNS]


def studies_in(folder: Path, name: str | None = None) -> list[Path]:
    """The folder itself if it is a study, or else those one or two levels down."""
    found = (sorted(folder.glob(f"{depth}{STUDY_FILE}")) for depth in ("", "*/", "*/*/"))
    return [path.parent for path in next(filter(None, found), []) if name in (None, path.parent.name)]


def only_study(folder: Path, name: str | None = None) -> Path:
    found = studies_in(folder, name)
    if not found:
        raise NoWinnerError(f"There is no study in {folder}. Run python -m tuning.search first, or give --out.")
    if len(found) > 1:
        listed = "".join(f"\n  {path}" for path in found)
        raise UserError(f"There are several studies. Choose one with --dataset, --name or --out:{listed}")
    return found[0]


def best_config_file(study: Path) -> Path:
    if not (study / BEST_FILE).is_file():
        raise NoWinnerError(f"The study in {study} has no winner yet. Finish it with python -m tuning.search.")
    return study / BEST_FILE
