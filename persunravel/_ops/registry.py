"""Turns a function on bare tensors into an op that autograd, `torch.func` and the compiler know."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Op = Callable[..., Tensor]

#: Given which arguments need a gradient, the output's gradient and the arguments, return the
#: gradients of the first few arguments.
Backward = Callable[..., Sequence[Tensor | None]]


@functools.cache
def back_end(device: torch.device) -> ModuleType:
    """The module with the primitives for a device, loaded at first use."""
    name = "cpu" if device.type == "cpu" else "plain"
    if device.type == "cuda" and importlib.util.find_spec("triton"):
        name = "cuda"
    return importlib.import_module(f"persunravel._ops.{name}")


def widest(device: torch.device) -> torch.dtype:
    """The most precise float type of a device."""
    return torch.float32 if device.type == "mps" else torch.float64


def _transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _traced(tensors: Sequence[Tensor | None]) -> bool:
    """Whether something watches the ops that run, so that none may pass the dispatcher by."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return True
    for tensor in tensors:
        if tensor is not None and (type(tensor) not in _BARE or tensor.is_meta):
            return True
    return torch._C._is_tracing()


_BARE = (Tensor, torch.nn.Parameter)


def is_bare(*tensors: Tensor | None) -> bool:
    """Whether these are ordinary tensors in eager code, whose values can be read."""
    return not (_transformed() or _traced(tensors))


def _no_second_derivative(*_: Any) -> Sequence[None]:
    raise NotImplementedError("The layers of persunravel have first derivatives only.")


def primitive(
    name: str,
    arguments: str,
    fake: Op,
    backward: Backward = _no_second_derivative,
    run: Op | None = None,
) -> Op:
    """Register the op `persunravel::name`, which by default runs its namesake in the back end.

    `arguments` is its schema, tensors first. The dispatcher costs more than a small call itself, so
    the returned function goes through it only when something traces or transforms the call.
    """
    count = arguments.count("Tensor")

    def compute(*args: Any) -> Tensor:
        result: Tensor = (run or getattr(back_end(args[0].device), name))(*args)
        return result

    def dispatched(*args: Any) -> Tensor:
        return compute(*(tuple(arg) if isinstance(arg, list) else arg for arg in args))

    def save(ctx: Any, inputs: Sequence[Any], output: Tensor | None = None) -> None:
        ctx.save_for_backward(*inputs[:count])
        ctx.constants = [tuple(c) if isinstance(c, list) else c for c in inputs[count:]]

    def differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = backward(ctx.needs_input_grad, grad, *ctx.saved_tensors, *ctx.constants)
        return (*grads, *[None] * (count + len(ctx.constants) - len(grads)))

    def one_by_one(info: Any, axes: Sequence[Any], *args: Any) -> tuple[Tensor, int]:
        def member(i: int) -> list[Any]:
            pairs = zip(args, axes, strict=True)
            return [arg.select(axis, i) if isinstance(axis, int) else arg for arg, axis in pairs]

        return torch.stack([op(*member(i)) for i in range(info.batch_size)]), 0

    op = torch.library.custom_op(
        f"persunravel::{name}", dispatched, mutates_args=(), schema=f"({arguments}) -> Tensor"
    )
    op.register_fake(fake)
    op.register_autograd(differentiate, setup_context=save)
    op.register_vmap(one_by_one)
    registered = getattr(torch.ops.persunravel, name).default

    class Direct(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *args: Any) -> Tensor:
            save(ctx, args)
            return compute(*args)

        backward = staticmethod(differentiate)

    class Transformed(torch.autograd.Function):
        """Through the bare op, `torch.func.grad` raises and forward mode returns zeros."""

        generate_vmap_rule = True
        forward = staticmethod(lambda *args: registered(*args))
        setup_context = staticmethod(save)
        backward = staticmethod(differentiate)

    def call(*args: Any) -> Tensor:
        tensors = args[:count]
        if _transformed():
            result: Tensor = Transformed.apply(*args)
        elif _traced(tensors):
            result = registered(*args)
        elif torch._C._any_requires_grad(*tensors) and torch.is_grad_enabled():
            result = Direct.apply(*args)
        else:
            result = compute(*args)
        return result

    return call


def guard(name: str, arguments: str, check: Callable[..., None]) -> Op:
    """Register a check that reads values, as an op that returns its first argument.

    Whoever uses the result gets the check's exceptions, even compiled or under `torch.func`.
    """

    def run(*args: Any) -> Tensor:
        check(*args)
        return torch.clone(args[0])

    count = arguments.count("Tensor")
    op = primitive(name, arguments, lambda x, *_: torch.empty_like(x), lambda _, g, *__: [g], run)

    def call(first: Tensor, *rest: Any) -> Tensor:
        if not is_bare(first, *rest[: count - 1]):
            return op(first, *rest)
        check(first, *rest)
        return first

    return call
