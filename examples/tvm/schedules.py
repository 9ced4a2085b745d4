"""Builds a module whose groups are chosen. Every kernel gets the same schedule: what can be inlined, is."""

import platform

import numpy as np
import tvm
from tvm import relax, s_tir
from tvm.s_tir import dlight

# With gathers, LLVM vectorizes the loop around a short one, and kernels take 1.7 times as long on Zen 4.
FEATURES = ["+prefer-no-gather", "+prefer-no-scatter"] if platform.machine() == "x86_64" else []
TARGET = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "mattr": FEATURES})


def build(module):
    passes = relax.transform
    module = tvm.transform.Sequential([passes.LegalizeOps(), passes.FuseTIR(), passes.DeadCodeElimination()])(module)
    for name, function in list(module.functions_items()):
        if not isinstance(function, relax.Function):
            schedule = s_tir.Schedule(function)
            if blocks := dlight.normalize_prim_func(schedule):
                dlight.try_inline(schedule, blocks)
                module[name] = schedule.mod["main"]
    return relax.VirtualMachine(tvm.compile(module, TARGET, relax_pipeline="default_build"), tvm.cpu())


def random_inputs(module):
    """Floats from 0.1 to 2, and integers that are 0, so that any index is in range."""
    rng, arrays = np.random.default_rng(0), []
    for parameter in module["main"].params:
        shape, dtype = [int(size) for size in parameter.ty.shape], str(parameter.ty.dtype)
        numbers = (
            rng.uniform(0.1, 2, shape) if "float" in dtype else rng.random(shape) > (0.5 if dtype == "bool" else 1)
        )
        arrays.append(tvm.runtime.tensor(np.asarray(numbers, dtype)))
    return arrays


def arrays(result):
    return [result.numpy()] if hasattr(result, "numpy") else [array for each in result for array in arrays(each)]


def are_close(ours, theirs):
    """A fused multiply and add rounds once, so the last bits may differ."""
    ours, theirs = ours.astype(float), theirs.astype(float)
    return np.allclose(ours, theirs, rtol=1e-3, atol=1e-4 * np.nanmax(np.abs(theirs), initial=0), equal_nan=True)
