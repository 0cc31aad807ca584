"""A stand-in for a GPU. Its tensors hold CPU data, and it is as strict as CUDA about devices.

It refuses operands from two devices, and `.numpy()` without `force`. It rests on private calls of
torch and cannot be undone, so `install` belongs in a process of its own.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

NAME = "standin"
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=f"{NAME}:0", **layout
        )
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run(operator, args, kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnDevice({self.held})"


def run(operator, args, kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    on_device = any(isinstance(t, OnDevice) for t in tensors)
    if on_device and operator is not aten.copy_.default:
        # As on CUDA, numbers and the indices into a device's tensor may stay on the host.
        indexed = operator.overloadpacket in INDEXING and isinstance(args[0], OnDevice)
        operands = [args[0], *args[2:3]] if indexed else tensors
        if any(not isinstance(t, OnDevice) and t.ndim for t in operands):
            raise RuntimeError(f"{operator}: expected all tensors to be on the same device")
    if kwargs.get("device") is not None:
        on_device = kwargs["device"].type == NAME
        kwargs = kwargs | {"device": torch.device("cpu")} if on_device else kwargs
    if on_device and operator in (aten._conj.default, aten._neg_view.default):
        operator = torch.conj_physical if operator is aten._conj.default else torch.neg
    wrappers = {id(t.held if isinstance(t, OnDevice) else t): t for t in tensors}
    args, kwargs = tree_map(lambda t: t.held if isinstance(t, OnDevice) else t, (args, kwargs))

    def wrapped(value):
        if not isinstance(value, torch.Tensor):
            return value
        return wrappers.get(id(value), OnDevice(value) if on_device else value)

    # The dispatcher has got past lazy conjugation, which LAPACK's wrappers use inside.
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in (torch._C.DispatchKey.Conjugate, torch._C.DispatchKey.Negative):
        excluded = excluded.remove(key)
    with torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded):
        result = operator(*args, **kwargs)
        if on_device:
            result = tree_map(lambda t: t.resolve_conj() if torch.is_tensor(t) else t, result)
    return tree_map(wrapped, result)


class Factories(TorchDispatchMode):
    """Reaches the calls that have no operand on the device yet."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        device = (kwargs or {}).get("device")
        involved = OnDevice in types or (device is not None and device.type == NAME)
        return run(operator, args, kwargs or {}) if involved else operator(*args, **(kwargs or {}))


class Literals(TorchFunctionMode):
    """Lists become tensors below the dispatcher, so those are made on the host."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.tensor and "device" in kwargs:
            device = kwargs.pop("device")
            return function(*args, **kwargs).to(device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = [
                torch.tensor(i) if hasattr(i, "__len__") and not torch.is_tensor(i) else i
                for i in index
            ]
            args = (args[0], tuple(index), *args[2:])
        return function(*args, **kwargs)


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    torch.autograd.set_multithreading_enabled(False)
    # A wrapper's views fail in inference mode, so here that mode only turns gradients off.
    torch._C._InferenceMode = lambda mode: torch.set_grad_enabled(not mode)
    Literals().__enter__()
    Factories().__enter__()
    return torch.device(NAME, 0)
