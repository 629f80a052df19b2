"""A user's own backbone: finding its source, and importing it only once the user has named or allowed it."""

import ast
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path
from types import SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from hcan.errors import UserError
from hcan.files import cache_folder, digest, write_text

OUR_PACKAGES = ("hcan", "tuning")
SETTING_TYPES = (bool, int, float, str)
Sources = Mapping[str, str]  # by path, from the folder that Python imports them from

_allowed: set[str] = set()
_imported: dict[str, "Plugin"] = {}


@dataclass(frozen=True)
class Plugin:
    name: str  # module:Class
    module_class: Any
    sources: Sources  # as they were when it was imported

    @property
    def code(self) -> str:
        return digest(self.sources)

    @property
    def columns(self) -> tuple[str, ...]:
        """The further feature columns that it asks for."""
        asked = getattr(self.module_class, "columns", ())
        return (asked,) if isinstance(asked, str) else tuple(asked)

    def settings(self) -> dict[str, tuple[Any, Any]]:
        """The type and default of each argument of its constructor that is a number, a switch or a text."""
        found = {}
        parameters = list(inspect.signature(self.module_class).parameters.values())
        for parameter in parameters[1:]:  # the first is the size of the features
            if parameter.name == "column_sizes" or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                continue
            if parameter.default is parameter.empty:
                raise UserError(f"{self.name}: give `{parameter.name}` a default. A search starts from it.")
            if isinstance(parameter.default, SETTING_TYPES):
                found[parameter.name] = self._annotated(parameter) or type(parameter.default), parameter.default
        return found

    def _annotated(self, parameter: inspect.Parameter) -> Any:
        """The annotation's type, if it has exactly one that a setting can have."""
        alone = SimpleNamespace(__annotations__={"it": parameter.annotation})
        try:
            hint = get_type_hints(alone, vars(sys.modules[self.module_class.__module__]))["it"]
        except NameError:  # imported only for type checkers
            return None
        options = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        kinds = [kind for kind in options if kind in SETTING_TYPES or get_origin(kind) is Literal]
        return kinds[0] if len(kinds) == 1 else None

    def blamed(self) -> AbstractContextManager[None]:
        return _blamed(self.name, self.sources)


@contextmanager
def _blamed(name: str, sources: Sources) -> Iterator[None]:
    """Report what the user's code raises in one line, with the place in that code. A GPU's faults are the worker's."""
    try:
        yield
    except Exception as error:
        from hcan.environment import is_out_of_gpu_memory  # reading a config should not wait for torch

        if isinstance(error, UserError) or is_out_of_gpu_memory(error) or "CUDA error" in str(error):
            raise
        endings = tuple(os.sep + str(Path(path)) for path in sources)
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(endings)]
        place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
        raise UserError(f"{name} failed: {place}{type(error).__name__}: {error}") from error


def import_path(name: str) -> str:
    """package.module.Class may stand for package.module:Class."""
    return name if ":" in name else ":".join(name.rsplit(".", 1))


def allow(*names: str) -> None:
    _allowed.update(import_path(name.strip()) for name in names)


def is_allowed(name: str) -> bool:
    allow(*os.environ.get("HCAN_ALLOW", "").split(","))
    return name in _allowed


def plugin(name: str) -> Plugin:
    """The one place that imports users' code."""
    if not is_allowed(name):
        raise UserError(
            f"This needs the backbone {name}, and importing it runs its code. If you trust the copy on your Python "
            f"path, add --allow {name}, set HCAN_ALLOW={name}, or pass allow= to hcan.load."
        )
    if name not in _imported:
        from torch import nn

        module, _, attribute = name.partition(":")
        sources = read_sources(module)
        if not sources:
            raise UserError(
                f"model.backbone = {name}: there is no module {module}. Run the command where its file is, or add "
                "that folder to PYTHONPATH. The class Net in my_model.py is my_model:Net."
            )
        with _blamed(name, sources):
            found = getattr(importlib.import_module(module), attribute)
        if not (isinstance(found, type) and issubclass(found, nn.Module)):
            raise UserError(f"model.backbone = {name}: it is not a subclass of torch.nn.Module.")
        _imported[name] = Plugin(name, found, sources)
    return _imported[name]


def imported_sources() -> dict[str, Sources]:
    return {name: found.sources for name, found in _imported.items()}


def receive(sent: Mapping[str, Sources]) -> None:
    """On a worker, which may lack the driver's files or have another version of them."""
    for name, sources in sent.items():
        if name not in _imported and read_sources(name.partition(":")[0]) != sources:
            write_sources(sources, folder := cache_folder() / "backbones" / digest(sources))
            sys.path.insert(0, str(folder))
        allow(name)


def write_sources(sources: Sources, folder: Path) -> None:
    for path, text in sources.items():
        write_text(folder / path, text)


def read_sources(module: str) -> Sources:
    """A module's file, and those of the user's own that it imports in turn. This runs none of them."""
    top = module.partition(".")[0]
    spec = find_spec(top) if top not in sys.modules or sys.modules[top].__spec__ else None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    root = next((Path(place).parent for place in places if _file_of(module, Path(place).parent)), None)
    if root is None:
        return {}
    is_installed = root.name in ("site-packages", "dist-packages")  # where the neighbours are other people's
    found: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        parent, first = name.rpartition(".")[0], name.partition(".")[0]
        if first != top and (is_installed or first in OUR_PACKAGES):
            continue
        waiting += [parent] if parent else []
        if (file := _file_of(name, root)) and (path := file.relative_to(root).as_posix()) not in found:
            found[path] = decode_source(file.read_bytes())
            waiting += _imports(found[path], name if file.stem == "__init__" else parent)
    return found


def _file_of(module: str, root: Path) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, [stem / "__init__.py", stem.with_name(f"{stem.name}.py")]), None)


def _imports(source: str, package: str) -> Iterator[str]:
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{origin}.{alias.name}" for alias in node.names)
    except SyntaxError:
        return  # importing it says where
