"""Reads the tensors in a file from `torch.save`, and runs none of the code that it names."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_STORAGE_TYPES = {
    **{f"{name}Storage": getattr(torch, name.lower()) for name in ("Float", "Double", "Half", "BFloat16", "Bool")},
    **{f"{name}Storage": getattr(torch, name.lower()) for name in ("Long", "Int", "Short")},
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
}


class _Ignored:
    """Takes the place of whatever a training script saved beside its weights, such as its arguments or a path."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def load_without_objects(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _OlderFormat(file, path.stat().st_size).read_all()
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Ignored, name) for name in named]):
        return torch.load(path, map_location="cpu", weights_only=True)


# The unpickler that is written in Python: the one in C takes as much memory as a file's memo indices ask for.
class _OlderFormat(pickle._Unpickler):
    """The format before PyTorch 1.6, which `torch.load` reads only by running it: five pickles, then the storages."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        super().__init__(file, encoding="latin1")
        self._file, self._bytes_left = file, size
        self._storages: dict[str, Tensor] = {}

    def read_all(self) -> Any:
        if self.load() != torch.serialization.MAGIC_NUMBER:
            raise ValueError("not a file from torch.save")
        _version, _system, saved, keys = (self.load() for _ in range(4))
        if set(keys) != set(self._storages):
            raise ValueError("a storage is missing")
        for key in keys:
            storage = self._storages[key]
            content = bytearray(self._file.read(8 + storage.nbytes))  # its length comes first
            if storage.nbytes:
                storage.copy_(torch.frombuffer(content, dtype=storage.dtype, count=len(storage), offset=8))
        return saved

    def persistent_load(self, reference: Any) -> Tensor:
        _, dtype, key, _, count, view = reference
        if key not in self._storages:
            if (left := self._bytes_left - count * dtype.itemsize) < 0:
                raise ValueError("it is cut short")
            self._storages[key], self._bytes_left = torch.empty(count, dtype=dtype), left
        return self._storages[key][view[1] :] if view else self._storages[key]

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("torch") and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: storage[offset:].as_strided(shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        # Fresh ones, since a pickle can set attributes on what it is given.
        return type(name, (OrderedDict if (module, name) == ("collections", "OrderedDict") else _Ignored,), {})
