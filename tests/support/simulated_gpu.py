"""A simulated cuda:0, whose tensors hold their values on the CPU. It changes torch for good, so give it a process.

Mixing devices and `.numpy()` fail as on a GPU, autocast follows CUDA's lists, and whatever would make the host wait is
noted in `waits`. It shows nothing of real kernels, NCCL or CUDA graphs.
"""

import traceback

import lightning_fabric  # noqa: F401  # both look at the real machine when they load
import torch
from torch.optim import optimizer
from torch.utils import _foreach_utils, _pytree
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_INDEXING = ("aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_")
_TAKES_HOST_TENSORS = ("aten::copy_", "aten::_ctc_loss", "aten::_ctc_loss_backward")
_READS_BACK = ("aten::_local_scalar_dense", "aten::nonzero", "aten::masked_select")

waits = []
"""The operator and the line of kdkit of each."""
_in_backward = False


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=GPU)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, _, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError("a tensor on cuda:0 cannot become a NumPy array")

    def __reduce_ex__(self, protocol):
        return self.host.clone().__reduce_ex__(protocol)

    def __deepcopy__(self, _):
        twin = GpuTensor(self.host.clone()).requires_grad_(self.requires_grad)
        twin._is_param = isinstance(self, torch.nn.Parameter)
        return twin


class _Creating(TorchDispatchMode):
    """Sees the calls that make a tensor on the GPU from none that is there."""

    def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})


def _dispatch(operator, args, kwargs):
    name, target = operator._schema.name, kwargs.get("device")
    tensors = [x for x in _pytree.tree_leaves((args, kwargs)) if torch.is_tensor(x)]
    from_gpu = any(isinstance(x, GpuTensor) for x in tensors)
    to_gpu = from_gpu if target is None else target.type == "cuda"
    if not (from_gpu or to_gpu):
        return operator(*args, **kwargs)
    if name.startswith(("aten::_use_cudnn", "aten::_use_miopen")):
        return False
    if not _in_backward:
        _check(name, args, [x for x in tensors if from_gpu and x.dim() and not isinstance(x, GpuTensor)])
        if name == "aten::_to_copy" and from_gpu != to_gpu and not kwargs.get("non_blocking"):
            _note_wait(name)
    host_args, host_kwargs = _pytree.tree_map_only(GpuTensor, lambda x: x.host, (args, kwargs))
    result = operator(*host_args, **host_kwargs | ({"device": CPU} if target else {}))
    if operator._schema.is_mutable and (result is None or result is host_args[0]):
        return None if result is None else args[0]
    if _in_backward or not to_gpu:  # autograd would ask a driver for the stream of a gradient on the GPU
        return result
    result = _pytree.tree_map_only(torch.Tensor, GpuTensor, result)
    is_view = any(returned.alias_info for returned in operator._schema.returns)
    return return_and_correct_aliasing(operator, args, kwargs, result) if is_view else result


def _check(name, args, on_host):
    if name in _INDEXING and isinstance(args[0], GpuTensor):
        indices = [index for index in args[1] if index is not None]
        if any(index.dtype == torch.bool or not isinstance(index, GpuTensor) for index in indices):
            _note_wait(name)
        on_host = [x for x in on_host if not any(x is index for index in indices)]
    if on_host and name not in _TAKES_HOST_TENSORS:
        raise RuntimeError(f"{name} is given tensors on both cuda:0 and the CPU")
    if name in _READS_BACK:
        _note_wait(name)


def _note_wait(name):
    lines = (f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_stack(None))
    waits.append(f"{name} at {next((line for line in lines if 'kdkit' in line and 'site-packages' not in line), '?')}")


def _backward(loss, *args, real=torch.Tensor.backward, **kwargs):
    global _in_backward
    _in_backward = True
    try:
        real(loss, *args, **kwargs)
    finally:
        _in_backward = False
    pending, visited = [loss.grad_fn], {None}
    for node in pending:
        if node not in visited:
            visited.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            leaf = getattr(node, "variable", None)
            if isinstance(leaf, GpuTensor) and type(leaf.grad) is torch.Tensor:
                leaf.grad = GpuTensor(leaf.grad)


def install():
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "simulated",
        "get_device_capability": (8, 0),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
    } | dict.fromkeys(["_lazy_init", "set_device", "synchronize", "manual_seed_all"])
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch._C._ensureCUDADeviceGuardSet()
    _setup_privateuseone_for_python_backend("simulated")  # so that autograd takes that for the accelerator
    torch.accelerator.is_available = lambda: False
    torch.accelerator.get_memory_info = lambda _: (2**33, 2**33)
    torch.Tensor.pin_memory = lambda tensor: tensor.clone()
    torch.Tensor.backward = _backward
    for module in (optimizer, _foreach_utils):
        module._foreach_supported_types.append(GpuTensor)
    torch.backends.cudnn.enabled = False
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    _Creating().__enter__()
