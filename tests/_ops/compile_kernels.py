"""Compile the kernels for a GPU that is not there: `python -m tests._ops.compile_kernels 90 many`.

The primitives run on CPU tensors, with a driver that only names the target. So Triton specialises
each kernel on its real arguments, and builds it down to machine code, but never starts it. One line
of JSON describes each build.
"""

import json
import sys
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from persunravel import Diagrams, functional
from persunravel._ops import cuda, registry


class Driver:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def build(kernel, grid):
    def describe(*args, **options):
        built = kernel.warmup(*args, grid=grid, **options)
        facts = {
            "kernel": built.name,
            "capability": built.metadata.target.arch,
            "cubin": len(built.asm["cubin"]),
        }
        print(json.dumps(facts))

    return describe


def many():
    """Unweighted float32 bars: Gram matrices by trees, and biplanes."""
    x = Diagrams(torch.tensor([[0.25, 1.0]]).repeat(64, 1), [[1, 1]] * 32)
    x.bars.requires_grad_()
    with mock.patch.multiple(cuda.gram, FEW=0, CHUNK=32):
        functional.hilbert_gram(x).sum().backward()
    functional.biplane(x, pixel_columns=200).sum().backward()


def one():
    """One weighted float64 bar, because Triton may turn an argument of 1 into a constant."""
    x = Diagrams(torch.tensor([[0.25, 1.0]], dtype=torch.float64), [[1]], weights=[2.0])
    x.bars.requires_grad_()
    with mock.patch.object(cuda.gram, "FEW", 0):
        functional.hilbert_kernel(x, x.detach()).sum().backward()
    with mock.patch.object(cuda.gram, "BUSY", 1):
        functional.hilbert_gram(x, x.detach()).sum().backward()
    weight = torch.zeros(functional.bitmap_shape(pixel_columns=1, degrees=1), requires_grad=True)
    functional.hilbert_linear(x, weight, pixel_columns=1).sum().backward()


if __name__ == "__main__":
    triton.runtime.driver.set_active(Driver(int(sys.argv[1])))
    with (
        mock.patch.object(registry, "back_end", return_value=cuda),
        mock.patch.object(triton.JITFunction, "__getitem__", build),
    ):
        {"many": many, "one": one}[sys.argv[2]]()
