"""Compiles every launch of every case for sm_80 and sm_90, which needs no GPU. Prints each kernel's
name. It is a program of its own, since Triton's interpreter takes the place of its compiler."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from graphtraj import ops
from graphtraj.ops import backends
from graphtraj.ops.gpu import launch
from tests.gpu.cases import CASES, case
from tests.helpers import with_gradients

TYPES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
TYPES |= {torch.int32: "i32", torch.int64: "i64"}
done = set()


def kind(value):
    if isinstance(value, torch.Tensor):
        value.zero_() if value.dtype == torch.int64 else None  # results that torch will follow
        return f"*{TYPES[value.dtype]}"
    # Triton takes None and 1 for constants.
    if value is None or (isinstance(value, int) and value == 1):
        return "constexpr"
    return "fp32" if isinstance(value, float) else "i32"


def compile_only(kernel, _, *arguments, **constants):
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    signature = {name: kind(given.get(name)) for name in kernel.arg_names}
    constants |= {name: value for name, value in given.items() if signature[name] == "constexpr"}
    if (key := (kernel, *signature.values(), *constants.values())) not in done:
        done.add(key)
        source = ASTSource(kernel, signature, constants)
        assert triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32)).asm["cubin"]
        print(kernel.__name__, flush=True)


launch.start, backends._INTERPRETS = compile_only, True
with ops.backend("triton"):
    for dtype in sys.argv[2:]:
        for name in CASES:
            function, inputs = case(name, getattr(torch, dtype))
            with_gradients(function, *inputs)
