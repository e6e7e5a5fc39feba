"""The key of the cache: a digest of all that the output of a module depends on."""

import dis
import functools
import hashlib
import importlib.metadata
import inspect
import numbers
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from joblib.hashing import NumpyHasher
from torch import Tensor

#: The libraries that take part in computing diagrams.
_LIBRARIES = ("gudhi", "numba", "numpy", "scipy", "torch")

#: Packages whose code the key covers as a whole, and not class by class.
_COVERED = {"persunravel", *_LIBRARIES}

_DATA = (type(None), numbers.Number, str, bytes, range, np.ndarray, Tensor, torch.nn.Module)

#: Attributes of a layer that cannot change its diagrams, and those in which torch keeps its books.
_IGNORED = {"progress", *vars(torch.nn.Module())} - {
    "training",
    "_parameters",
    "_buffers",
    "_modules",
}


def digest(module: torch.nn.Module, data: Any) -> str:
    """A name for `module(data)`, which is the same in every process."""
    content = (module, data, _installation(), str(torch.get_default_dtype()))
    return str(_Hasher().hash(content))


@functools.cache
def _installation() -> list[str]:
    """The libraries' versions, and our own source, since a checkout changes under one version."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    source = hashlib.sha256(b"\0".join(file.read_bytes() for file in files))
    return [source.hexdigest(), *map(importlib.metadata.version, _LIBRARIES)]


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib's hash of a pickle, with stand-ins for what a pickle describes badly.

    That of a tensor holds its address, and that of a function or a class only its name. joblib
    also leaves out the mask of a masked array.
    """

    def __init__(self) -> None:
        super().__init__("sha1")
        #: The modules and functions met so far, in their order. They may refer to each other.
        self.seen: dict[object, int] = {}

    def save(self, value: Any) -> None:
        super().save(self._stand_in(value))

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return _describe_tensor(value)
        if isinstance(value, np.ma.MaskedArray):
            return "masked", value.data, np.ma.getmaskarray(value)
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, frozenset):  # Its order differs between processes.
            return set(value)
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, type):
            return _name(value)
        if not isinstance(value, torch.nn.Module | types.FunctionType):
            return value
        if value in self.seen:
            return "seen", self.seen[value]
        self.seen[value] = len(self.seen)
        if isinstance(value, torch.nn.Module):
            return _describe_module(value)
        return _describe_function(value)


def _name(definition: type | types.FunctionType) -> str:
    return f"{definition.__module__}.{definition.__qualname__}"


def _is_covered(definition: type | types.FunctionType) -> bool:
    return str(definition.__module__).partition(".")[0] in _COVERED


def _describe_tensor(tensor: Tensor) -> tuple[object, ...]:
    tensor = tensor.detach().cpu()
    if tensor.is_nested:
        return "nested", *tensor.unbind()
    if tensor.layout != torch.strided:
        entries = tensor.to_sparse_coo().coalesce()
        return tuple(tensor.shape), entries.indices(), entries.values()
    flat = tensor.contiguous().view(-1)
    return str(tensor.dtype), tuple(tensor.shape), flat.view(torch.uint8).numpy()


def _describe_module(module: torch.nn.Module) -> tuple[object, ...]:
    state = {name: value for name, value in vars(module).items() if name not in _IGNORED}
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    classes = [_members(vars(base)) for base in type(module).__mro__ if not _is_covered(base)]
    # The order of the children matters, and joblib sorts a dictionary.
    order = [name for name, _ in module.named_modules(remove_duplicate=False)]
    return type(module), state, order, hooks, classes


def _describe_function(function: types.FunctionType) -> tuple[object, ...]:
    if _is_covered(function):
        return (_name(function),)
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return function.__code__, defaults, captured, _globals_read(function)


def _members(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The methods, properties and constants that a class defines."""
    members = {}
    for name, member in namespace.items():
        if isinstance(member, property):
            members[name] = member.fget
        elif isinstance(member, types.FunctionType | staticmethod | classmethod):
            members[name] = inspect.unwrap(member)  # type: ignore[arg-type]
        elif _is_data(member) and not name.startswith("__"):
            members[name] = member
    return members


def _globals_read(function: types.FunctionType) -> dict[str, Any]:
    """The constants and layers that a function reads, and the functions of its own module.

    Following calls into other modules would lead through whole libraries.
    """
    read = {}
    for name in _global_names(function.__code__):
        value = function.__globals__.get(name)
        if isinstance(value, types.FunctionType):
            if value.__module__ == function.__module__:
                read[name] = inspect.unwrap(value)
        elif _is_data(value):
            read[name] = value
    return read


def _global_names(code: types.CodeType) -> Iterator[str]:
    """Those that some code loads, with its comprehensions and inner functions."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_data(value: object) -> bool:
    """Whether it is made of numbers, text, arrays and layers alone, unlike a logger or a lock."""
    if isinstance(value, dict):
        return _is_data(list(value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_data, value))
    return isinstance(value, _DATA)
