"""Reads plain data and NumPy arrays from a pickle. Nothing that the file names is imported or called."""

import io
import pickle
from collections import OrderedDict
from typing import Any

import numpy as np


class _Type:
    def __init__(self, code: Any, *_: Any) -> None:
        if not isinstance(code, str) or code[:1] not in ("f", "i", "u", "b", "U"):
            raise ValueError("it holds an array of {!r:.20}, which are not numbers".format(code))
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class Array:
    """Stands where the pickle has an array, which is `value`."""

    def __init__(self, *_: Any) -> None:
        self.value = np.empty(0)

    def __setstate__(self, state: Any) -> None:
        shape, kind, fortran, content = state[-4:]
        self.value = _from_buffer(content, kind, shape, "F" if fortran else "C").value


def _from_buffer(content: Any, kind: _Type, shape: Any, order: str, axes: Any = None) -> Array:
    """With `axes`, as protocol 5 has it for a transposed array, `shape` is that of the array in memory."""
    array = Array()
    flat: Any = np.frombuffer(_encoded(content), kind.dtype)
    array.value = flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)
    return array


def _encoded(text: Any, *_: Any) -> Any:
    return text.encode("latin1") if isinstance(text, str) else text


_STAND_INS = {
    "_reconstruct": Array,
    "ndarray": Array,
    "dtype": _Type,
    "_frombuffer": _from_buffer,
    "scalar": lambda kind, content: _from_buffer(content, kind, (), "C").value.item(),
    "encode": _encoded,
    "OrderedDict": OrderedDict,
    "bytes": lambda: b"",
}


# The one written in Python: the one in C takes as much memory as a file's memo indices ask for.
class _DataOnly(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (
            module.split(".")[0] not in ("numpy", "_codecs", "collections", "builtins", "__builtin__")
            or name not in _STAND_INS
        ):
            raise ValueError("it needs {}.{} to be run, and kdkit runs no pickled code".format(module, name))
        stand_in = _STAND_INS[name]
        return lambda *arguments: stand_in(*arguments)  # type: ignore[operator]  # a fresh one, since a pickle can alter it


def load_data(content: bytes) -> Any:
    try:
        return _DataOnly(io.BytesIO(content), encoding="latin1").load()
    except Exception as error:  # a damaged pickle can fail in any way at all
        cause = str(error) if type(error) is ValueError else "it is cut short or damaged"
        raise ValueError("it cannot be read as a pickle of plain data: {}".format(cause)) from None


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, Array) else value
