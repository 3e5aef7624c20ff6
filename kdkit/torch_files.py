"""Reads the tensors in a file from `torch.save`, and runs none of the code that it names."""

import io
import pickle
import sys
import zipfile
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_STORAGE_TYPES = {
    **{f"{name}Storage": getattr(torch, name.lower()) for name in ("Float", "Double", "Half", "BFloat16", "Bool")},
    **{f"{name}Storage": getattr(torch, name.lower()) for name in ("Long", "Int", "Short")},
    "ComplexFloatStorage": torch.complex64,
    "ComplexDoubleStorage": torch.complex128,
    "UntypedStorage": torch.uint8,
    # A quantised tensor is passed over, but its bytes must be counted.
    **dict.fromkeys(("QInt8Storage", "QUInt8Storage", "QUInt4x2Storage"), torch.uint8),
    "QInt32Storage": torch.int32,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
}
_MOST_COMPRESSION = 20


def load_without_objects(path: Path) -> Any:
    """`torch.load` would either run the objects that are saved beside the weights, or refuse the whole file."""
    size = path.stat().st_size
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _load_older_format(file, size)
    with zipfile.ZipFile(path) as archive:
        members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if (unpacked := sum(info.file_size for info in members.values())) > _MOST_COMPRESSION * size:
            raise ValueError("it unpacks to far more than its size")
        if "byteorder" in members and archive.read(members["byteorder"]) != sys.byteorder.encode():
            raise ValueError("it has another byte order")
        unpickler = _TensorUnpickler(io.BytesIO(archive.read(members["data.pkl"])), unpacked)
        saved = unpickler.load()
        for key, storage in unpickler.storages.items():
            _fill(storage, archive.read(members[f"data/{key}"]))
    return saved


def _load_older_format(file: IO[bytes], size: int) -> Any:
    """The format before PyTorch 1.6: five pickles, then the storages."""
    unpickler = _TensorUnpickler(file, size)
    if unpickler.load() != torch.serialization.MAGIC_NUMBER:
        raise ValueError("not a file from torch.save")
    _version, _system, saved, keys = (unpickler.load() for _ in range(4))
    if set(keys) != set(unpickler.storages):
        raise ValueError("a storage is missing")
    for key in keys:
        file.read(8)  # its length
        _fill(unpickler.storages[key], file.read(unpickler.storages[key].nbytes))
    return saved


def _fill(storage: Tensor, content: bytes) -> None:
    if storage.nbytes:
        storage.copy_(torch.frombuffer(bytearray(content), dtype=storage.dtype, count=len(storage)))


class _AnyObject(dict[Any, Any]):
    """Replaces every class and function that a pickle names. Of an object, it keeps only a mapping's items."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    __init__ = __setstate__ = __call__ = append = extend = add = _ignore


# The unpickler that is written in Python: the one in C takes as much memory as a file's memo indices ask for.
class _TensorUnpickler(pickle._Unpickler):
    """Gives tensors that are views of its `storages`, which the caller then fills."""

    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        super().__init__(file, encoding="latin1")
        self._bytes_left = most_bytes
        self.storages: dict[str, Tensor] = {}

    def load(self) -> Any:
        self.memo: dict[int, Any] = {}  # each pickle of the older format numbers its objects afresh
        return super().load()

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "module":  # the older format keeps a module's source beside its class
            return reference[1]
        _, dtype, key, _, count, *view = reference
        if key not in self.storages:
            if (left := self._bytes_left - count * dtype.itemsize) < 0:
                raise ValueError("it is cut short")
            self.storages[key], self._bytes_left = torch.empty(count, dtype=dtype), left
        return self.storages[key][view[0][1] :] if any(view) else self.storages[key]

    def find_class(self, module: str, name: str) -> Any:
        # Every class and function is a fresh one, since a pickle can set attributes on what it is given.
        match module.partition(".")[0], name:
            case "torch", _ if name in _STORAGE_TYPES:
                return _STORAGE_TYPES[name]
            case "torch", _ if isinstance(dtype := vars(torch).get(name), torch.dtype):
                return dtype
            case "torch", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: storage[offset:].as_strided(shape, strides)
            case "torch", "_rebuild_tensor_v3":
                return lambda raw, offset, shape, strides, _grad, _hooks, dtype, *_: raw.view(dtype)[
                    offset:
                ].as_strided(shape, strides)
            case "torch", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda value, *_: value
            case "torch", "_rebuild_from_type_v2":
                return lambda rebuild, _type, arguments, _state: rebuild(*arguments)
        return type(name, (_AnyObject,), {})
