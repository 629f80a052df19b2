"""The paper's data sets: their facts, downloads and CSV files."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hcan.console import say
from hcan.data.turns import SPLITS, Corpus, Turns, arrange, plain_text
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


def _first_listed(speakers: str) -> str:
    """EmoryNLP writes ['Ross Geller', 'Rachel Green']. Like COSMIC, take the first."""
    listed = re.match(r"""\[\s*(['"])(.*?)\1\s*[,\]]""", speakers)
    return listed[2] if listed else speakers


@dataclass(frozen=True)
class Release:
    name: str
    address: str
    checksums: Mapping[str, str]  # SHA-256 by file name, in the order train, dev, test
    dialogue_columns: tuple[str, ...]
    speaker_of: Callable[[str], str] = str


RELEASES = {
    "meld": Release(
        "meld",
        f"{REPOSITORY}/MELD",
        {
            "train_sent_emo.csv": "d2fa2d6529cf03cac2989efec05c9b27d8fd2f4c8fc5974c7ae88aa537fa02db",
            "dev_sent_emo.csv": "2e89c6f8aa182d6f62f8c6331aece905ac7273ca4999660bfb5213e1d0370c1c",
            "test_sent_emo.csv": "8d37103938f7067600839fe29d5a114a6cd1bcdafb75bec101e06464c5006888",
        },
        ("dialogue_id",),
    ),
    "emorynlp": Release(
        "emorynlp",
        f"{REPOSITORY}/emorynlp",
        {
            "emorynlp_train_final.csv": "462c66c333783adb801836d12d1424f48489bef4fb8ddfec7fbb2f08ce8211d5",
            "emorynlp_dev_final.csv": "20edc9d5917fe705b17b849f7f288e495d4132a60353a6247c3800445bdf8734",
            "emorynlp_test_final.csv": "dbc4b5638acd12c92a5f48def829e04f1c765cddffb4eedbe34216312e0d2d78",
        },
        ("season", "episode", "scene_id"),
        _first_listed,
    ),
}


def load_release(release: Release, data_dir: Path | None) -> Corpus:
    folder = data_dir / release.name if data_dir else _download(release)
    paths = [folder / name for name in release.checksums]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. {_instructions(release, folder)}")

    rows, texts, places = [], [], []
    labels = BENCHMARKS[release.name].labels
    for split, path in zip(SPLITS, paths, strict=True):
        columns = ("utterance", "speaker", "emotion", "utterance_id", *release.dialogue_columns)
        for place, (text, speaker, label, turn, *dialogue) in _read_csv(path, columns):
            label = label.lower()
            if label and label not in labels:
                raise UserError(f"{place}: {label!r} is not a label of {release.name}. {suggest(label, labels)}")
            if not all(part.removesuffix(".0").isdecimal() for part in dialogue):
                raise UserError(f"{place}: {', '.join(release.dialogue_columns)} must be whole numbers.")
            dialogue_id = "_".join(str(int(float(part))) for part in dialogue)
            rows.append((split, dialogue_id, turn, release.speaker_of(speaker), label))
            texts.append(plain_text(text.translate(MISCODED_PUNCTUATION)))
            places.append(place)
    turns, order = arrange(rows, str(folder), places.__getitem__)
    return Corpus(turns, [texts[index] for index in order])


# Older copies of MELD hold Windows punctuation as control characters, such as U+0092 for an apostrophe.
MISCODED_PUNCTUATION = {code: bytes([code]).decode("cp1252") for code in (0x85, *range(0x91, 0x98))}


def _read_csv(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's place and its values in `columns`."""
    try:
        reader = csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig")), strict=True, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8. Use the official file, or save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: broken CSV: {error}.") from None
    header = [name.lower() for name in rows[0][1]] if rows else []
    if missing := [name for name in columns if header.count(name) != 1]:
        raise UserError(
            f"{path}: the first row must name these columns once each, between commas: {', '.join(missing)}. "
            "Use the official file."
        )
    positions = [header.index(name) for name in columns]
    for line, row in rows[1:]:
        if len(row) != len(header):
            raise UserError(f"{path}, line {line}: {len(row)} fields, where the header has {len(header)}.")
        yield f"{path}, line {line}", [row[position] for position in positions]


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
