"""Reading a pickle of plain values and arrays of numbers. It calls nothing that the file names, NumPy included.

NumPy's own constructors can build arrays of raw pointers, so these stand-ins take their arguments instead.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from hcan.errors import UserError

NUMBER_TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        if code not in NUMBER_TYPES:
            raise pickle.UnpicklingError(f"it holds arrays of type {code}, which are not numbers")
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"


def _numbers(data: Any, kind: _Type, shape: Any = -1, order: str = "C") -> Any:
    values = np.frombuffer(data.encode("latin-1") if isinstance(data, str) else data, kind.order + kind.code)
    return values.astype(kind.code, copy=False).reshape(shape, order="F" if order == "F" else "C")


class _Array:
    def __init__(self, *_: object) -> None:
        self.values: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, is_fortran, data = state
        self.values = _numbers(data, kind, shape, "F" if is_fortran else "C")


def unwrapped(value: Any) -> Any:
    """A value from a pickle, as a NumPy array if it was one."""
    return value.values if isinstance(value, _Array) else value


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Each is made anew, since a pickle can set attributes on whatever it is handed.
        known = {
            "numpy.dtype": lambda *arguments: _Type(*arguments),
            "numpy.ndarray": None,
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda kind, data: _numbers(data, kind).item(),
            "numpy.core.numeric._frombuffer": lambda *arguments: _numbers(*arguments),
            "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),
            "builtins.set": lambda items=(): set(items),
        }
        wanted = f"{module}.{name}".replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if wanted not in known:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only data are read")
        return known[wanted]


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _Reader(file, encoding="latin-1").load()
        except Exception as error:  # a broken pickle raises nearly anything
            raise UserError(f"{path}: not a readable pickle: {error or type(error).__name__}.") from None
