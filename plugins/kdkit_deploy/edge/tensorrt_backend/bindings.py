"""The two ways in which TensorRT takes buffers: by index (8.2), and by name (from 8.5)."""

from typing import Any, Dict, Sequence


class ByName:
    def __init__(self, engine: Any, context: Any) -> None:
        self.engine = engine
        self.context = context

    def dtype(self, name: str) -> Any:
        return self.engine.get_tensor_dtype(name)

    def shape(self, name: str) -> Sequence[int]:
        return tuple(self.context.get_tensor_shape(name))

    def set_shape(self, name: str, shape: Sequence[int]) -> bool:
        return bool(self.context.set_input_shape(name, shape))

    def bind(self, addresses: Dict[str, int]) -> None:
        for name, address in addresses.items():
            self.context.set_tensor_address(name, address)

    def execute(self, stream: int) -> bool:
        return bool(self.context.execute_async_v3(stream))


class ByIndex(ByName):
    def dtype(self, name: str) -> Any:
        return self.engine.get_binding_dtype(self.engine.get_binding_index(name))

    def shape(self, name: str) -> Sequence[int]:
        return tuple(self.context.get_binding_shape(self.engine.get_binding_index(name)))

    def set_shape(self, name: str, shape: Sequence[int]) -> bool:
        return bool(self.context.set_binding_shape(self.engine.get_binding_index(name), shape))

    def bind(self, addresses: Dict[str, int]) -> None:
        self._addresses = [addresses[name] for name in sorted(addresses, key=self.engine.get_binding_index)]

    def execute(self, stream: int) -> bool:
        return bool(self.context.execute_async_v2(self._addresses, stream))


def bindings_for(engine: Any, context: Any) -> ByName:
    return (ByName if hasattr(context, "execute_async_v3") else ByIndex)(engine, context)
