"""The paper's data sets: their facts, downloads and CSV files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hcan.console import say
from hcan.data.cells import values
from hcan.data.columns import Reading, find_column
from hcan.data.sources import read_tables
from hcan.data.table import Table
from hcan.data.turns import SPLITS, Turns
from hcan.errors import UserError, suggest
from hcan.files import cache_folder

REPOSITORY = "https://raw.githubusercontent.com/declare-lab/MELD/2d2011b409d3ca2d7e94460cd007d434b1d0a102/data"


@dataclass(frozen=True)
class Benchmark:
    labels: tuple[str, ...]
    utterances: tuple[int, int, int]  # train, dev, test
    paper_f1: float  # Table III: weighted F1 on RoBERTa-large features


BENCHMARKS = {
    "meld": Benchmark(("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"), (9989, 1109, 2610), 66.24),
    "emorynlp": Benchmark(
        ("joyful", "mad", "neutral", "peaceful", "powerful", "sad", "scared"), (7551, 954, 984), 39.67
    ),
    "iemocap": Benchmark(("angry", "excited", "frustrated", "happy", "neutral", "sad"), (5163, 647, 1623), 69.21),
}


def recognise(turns: Turns) -> str | None:
    """The benchmark whose labels and split sizes these turns have, if any."""
    found = tuple(sorted(label.lower() for label in turns.labels)), tuple(map(turns.split.count, SPLITS))
    return next((name for name, known in BENCHMARKS.items() if (known.labels, known.utterances) == found), None)


@dataclass(frozen=True)
class Release:
    name: str
    address: str
    checksums: Mapping[str, str]  # SHA-256 by file name, in the order train, dev, test


RELEASES = {
    "meld": Release(
        "meld",
        f"{REPOSITORY}/MELD",
        {
            "train_sent_emo.csv": "d2fa2d6529cf03cac2989efec05c9b27d8fd2f4c8fc5974c7ae88aa537fa02db",
            "dev_sent_emo.csv": "2e89c6f8aa182d6f62f8c6331aece905ac7273ca4999660bfb5213e1d0370c1c",
            "test_sent_emo.csv": "8d37103938f7067600839fe29d5a114a6cd1bcdafb75bec101e06464c5006888",
        },
    ),
    "emorynlp": Release(
        "emorynlp",
        f"{REPOSITORY}/emorynlp",
        {
            "emorynlp_train_final.csv": "462c66c333783adb801836d12d1424f48489bef4fb8ddfec7fbb2f08ce8211d5",
            "emorynlp_dev_final.csv": "20edc9d5917fe705b17b849f7f288e495d4132a60353a6247c3800445bdf8734",
            "emorynlp_test_final.csv": "dbc4b5638acd12c92a5f48def829e04f1c765cddffb4eedbe34216312e0d2d78",
        },
    ),
}


def release_tables(release: Release, data_dir: Path | None, reading: Reading) -> list[Table]:
    folder = data_dir / release.name if data_dir else _download(release)
    paths = [folder / name for name in release.checksums]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. {_instructions(release, folder)}")

    tables, known = [], BENCHMARKS[release.name].labels
    for split, path in zip(SPLITS, paths, strict=True):
        (table,) = read_tables(path, reading)
        (position,) = find_column(table.names, "emotion", "Emotion", table.source)
        labels = table.columns[position] = [label.lower() for label in values(table, (position,))]
        for index, label in enumerate(labels):
            if label and label not in known:
                raise UserError(
                    f"{table.place(index)}: {label!r} is not a label of {release.name}. {suggest(label, known)}"
                )
        tables.append(replace(table, split=split))
    return tables


def _download(release: Release) -> Path:
    import pooch

    pooch.get_logger().setLevel("ERROR")
    folder = cache_folder() / "data" / release.name
    folder.mkdir(parents=True, exist_ok=True)
    for name, checksum in release.checksums.items():
        if not (folder / name).exists():
            say(f"Downloading {release.address}/{name}")
        try:
            pooch.retrieve(f"{release.address}/{name}", f"sha256:{checksum}", name, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
            raise UserError(f"Could not download {name} ({cause}). {_instructions(release, folder)}") from None
    return folder


def _instructions(release: Release, folder: Path) -> str:
    addresses = "".join(f"\n  {release.address}/{name}" for name in release.checksums)
    return f"Put these files in {folder}, or in DIR/{release.name}/ with --data-dir DIR:{addresses}"
