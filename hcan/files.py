"""Reading and writing what the project stores."""

import errno
import hashlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

import hcan
from hcan.errors import UserError


class DiskFullError(OSError):
    def __str__(self) -> str:
        return (
            f"The disk is full, so {self.args[0]} was not written. All that was saved before is intact: "
            "free some space, and run the same command again."
        )


def cache_folder() -> Path:
    return Path(os.environ.get("HCAN_CACHE_DIR") or user_cache_path("hcan")).expanduser()


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_files(folder: Path, pattern: str) -> str:
    hashes = {}
    for path in folder.rglob(pattern):
        if path.is_file():
            with path.open("rb") as file:
                hashes[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)


@cache
def code_version() -> str:
    """With a hash of the source, which holds for a wheel and for an edited checkout alike."""
    return f"{hcan.__version__}+{digest_files(Path(hcan.__file__).parent, '*.py')[:8]}"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield where to build a file or folder, which becomes `path` once it is whole. A full folder is never replaced."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
            draft = Path(scratch, "new")
            yield draft
            for written in filter(Path.is_file, [draft, *draft.rglob("*")]):
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
    except Exception as error:  # PyTorch, safetensors and Arrow each report a full disk in a type of their own
        if any(os.strerror(code) in f"{error} {error.__context__}" for code in (errno.ENOSPC, errno.EDQUOT)):
            raise DiskFullError(path) from None
        raise


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_new(path: Path, content: bytes) -> None:
    """To a file that the user named, and never over anything else."""
    if path.exists() and (path.is_dir() or path.read_bytes() != content):
        raise UserError(f"{path} already holds something else. Remove it, or name another file with --to.")
    with atomic(path) as draft:
        draft.write_bytes(content)


def share_folder(source: Path, target: Path) -> None:
    """Copy a folder. Weights are hard links where possible: an encoder is 0.5 GB, and nobody edits it in place."""

    def share(old: str, new: str) -> None:
        if old.endswith(".safetensors"):
            try:
                return os.link(old, new)
            except OSError:
                pass
        shutil.copyfile(old, new)
        return None

    shutil.copytree(source, target, copy_function=share)


def require_vacant(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is already in use. Name a new or empty folder.")


def check_format(found: object, supported: int, source: object) -> None:
    if str(found) != str(supported):
        raise UserError(f"{source} has format {found}, and this release reads format {supported}. Upgrade to open it.")


def parse_yaml(content: str | bytes, source: str) -> Any:
    """YAML 1.2, so 1e-4 is a number, a repeated key is an error and JSON reads too."""
    try:
        return YAML(typ="safe", pure=True).load(content)
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise UserError(f"{source}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of the form `key: value`.")
    return content


def to_yaml(content: Mapping[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.dump(content, text)
    return text.getvalue()
