"""A second device for a CPU-only torch: real numbers, under CUDA's rules.

Importing it changes torch for good, so it needs a process of its own.
"""

import os
import re
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from ray_amcl.training.hardware import Hardware

NAME, aten = "standin", torch.ops.aten
# Noted and not raised, since on this backend an exception in backward aborts the process.
FAULTS = set()
GENERATOR = torch.Generator()


class Library(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to a GPU."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_device_name(self, device):
        return "Stand-in"

    def device(self, device):
        return nullcontext()

    def manual_seed(self, seed):
        GENERATOR.manual_seed(seed + 1)  # a GPU draws other numbers than a CPU

    def manual_seed_all(self, seed):
        FAULTS.add("every GPU was seeded")

    def get_rng_state(self, device=None):
        return GENERATOR.get_state()

    def set_rng_state(self, state, device=None):
        GENERATOR.set_state(state)


backend_registration._setup_privateuseone_for_python_backend(NAME, Library())
DEVICE = torch.device(NAME, 0)
torch.autograd.set_multithreading_enabled(False)
torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor(device=...) goes round the mode
os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # the mode holds in one thread alone
torch.Tensor.pin_memory = lambda self: self
Hardware.of = classmethod(
    lambda cls, train: cls(
        torch.device("cpu") if train.device == "cpu" else DEVICE, train.precision != "fp32"
    )
)

# torch.save tags these "cuda:0", so a load without map_location fails as on a CPU machine.
_SAVED = {}
torch.serialization.register_package(
    1, lambda storage: "cuda:0" if storage._cdata in _SAVED else None, lambda *_: None
)


class Far(torch.Tensor):
    """A tensor on the device."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = True

    @staticmethod
    def __new__(cls, inner):
        layout = inner.shape, inner.stride(), inner.storage_offset()
        self = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=inner.dtype, device=DEVICE)
        self.inner = inner
        return self

    # With these two, Module.to swaps parameters, and tied ones stay tied.
    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Far(parts["inner"])

    def __repr__(self):
        return f"Far({self.inner!r})"

    def tolist(self):
        return self.inner.tolist()

    def __reduce_ex__(self, protocol):
        copy = self.inner.clone()
        _SAVED[copy.untyped_storage()._cdata] = copy
        return copy.__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


class Present(TorchDispatchMode):
    """Inside it, tensors can be made on the device."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


_LISTS = (list, tuple)  # walked by hand, since torch's tree functions would take most of the time
_COPIES = {aten._to_copy.default, aten.copy_.default, aten.empty_like.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default}
_INDEXING.add(aten._index_put_impl_.default)
_ATOMIC = {aten.index_add, aten.index_add_, aten.scatter_add, aten.scatter_add_}


def _run(op, args, kwargs):
    given = (
        x for each in (*args, *kwargs.values()) for x in (each if type(each) in _LISTS else [each])
    )
    tensors = [each for each in given if isinstance(each, torch.Tensor)]
    far, target = any(isinstance(each, Far) for each in tensors), kwargs.get("device")
    lands = far if target is None else torch.device(target).type == NAME
    if not far and not lands:
        return op(*args, **kwargs)
    if op not in _COPIES:
        _require_one_device(op, args, tensors)
    if op.overloadpacket in _ATOMIC and not torch.are_deterministic_algorithms_enabled():
        FAULTS.add(f"{op} summed in no fixed order")
    plain, named = _inner(args), {name: _inner(each) for name, each in kwargs.items()}
    if target is not None:
        named["device"] = "cpu"
    with _own_generator() if torch.Tag.nondeterministic_seeded in op.tags else nullcontext():
        out = op(*plain, **named)
    if op is aten.copy_.default:
        return args[0]
    if out is None or not lands:
        return out
    out = Far(out) if isinstance(out, torch.Tensor) else tree_map_only(torch.Tensor, Far, out)
    return return_and_correct_aliasing(op, args, kwargs, out) if far else out


def _inner(given):
    if type(given) in _LISTS:
        return [_inner(each) for each in given]
    return given.inner if isinstance(given, Far) else given


def _require_one_device(op, args, tensors):
    """The host may give scalars, and indices into a tensor on the device."""
    indices = args[1] if op in _INDEXING else ()
    for each in tensors:
        if not isinstance(each, Far) and each.dim() and not any(each is i for i in indices):
            raise RuntimeError(f"{op}: expected all tensors to be on the same device")


@contextmanager
def _own_generator():
    host = torch.get_rng_state()
    torch.set_rng_state(GENERATOR.get_state())
    yield
    GENERATOR.set_state(torch.get_rng_state())
    torch.set_rng_state(host)


def _cast(tree, dtype):
    return tree_map_only(Far, lambda t: t.to(dtype) if t.is_floating_point() else t, tree)


def _move(tree, *to):
    return tree_map_only(torch.Tensor, lambda each: each.to(*to), tree)


def _without_autocast():
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
    return torch._C._ExcludeDispatchKeyGuard(keys)


def _autocast(op, lower):
    def kernel(*args, **kwargs):
        if (
            op is aten.scaled_dot_product_attention.default
            and torch.backends.cuda.cudnn_sdp_enabled()
        ):
            FAULTS.add("cuDNN may plan attention for each shape")
        with _without_autocast():
            dtype = torch.get_autocast_dtype(NAME) if lower else torch.float32
            return op(*_cast(args, dtype), **_cast(kwargs, dtype))

    return kernel


def _cudnn_rnn(op):
    def kernel(data, sizes, state, weights, biases, layers, dropout, train, both):
        given = data, state, weights
        assert sizes.is_cpu and all(isinstance(each, Far) for each in tree_leaves(given))
        if train and dropout:
            FAULTS.add("cuDNN rebuilt its dropout state, since the generator had been set")
        if torch.is_autocast_enabled(NAME):
            FAULTS.add("cuDNN ran an RNN in fp16")
            given = _cast(given, torch.float16)
        (dtype,) = {each.dtype for each in tree_leaves(given)}
        with _without_autocast(), _own_generator():
            data, state, weights = _move(given, "cpu", torch.float32)
            outputs = op(data, sizes, state, weights, biases, layers, dropout, train, both)
            outputs = _move(outputs, DEVICE, dtype)

        def check_backward(_):
            if not train or torch.is_grad_enabled():
                FAULTS.add("cuDNN's RNNs have one backward pass, and only in training mode")

        if outputs[0].requires_grad:
            outputs[0].register_hook(check_backward)
        return outputs

    return kernel


def _fused_cell(op):
    def kernel(*args):
        assert len({(type(each) is torch.Tensor, each.dtype) for each in tree_leaves(args)}) == 1
        return _move(op(*_move(args, "cpu")), DEVICE)

    return kernel


_EVERY_OP, _ATEN = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_EVERY_OP.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
# CUDA's autocast, from the lists in torch's own header.
_HEADER = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
for _list in ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE"):
    _body = re.search(rf"#define AT_FORALL_{_list}\(_\)(.*?[^\\])\n", _HEADER, re.S)[1]
    for _name, _overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", _body):
        _op = getattr(getattr(aten, _name), _overload or "default")
        _ATEN.impl(_op, _autocast(_op, _list.startswith("LOWER")), "AutocastPrivateUse1")
for _op in (aten.lstm.data, aten.gru.data):
    _ATEN.impl(_op, _cudnn_rnn(_op), "AutogradPrivateUse1")
for _op in (aten.lstm_cell.default, aten.gru_cell.default):
    _ATEN.impl(_op, _fused_cell(_op), "AutogradPrivateUse1")
