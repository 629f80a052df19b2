"""The code, libraries and hardware behind a result."""

import gc
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import torch

from hcan.errors import UserError
from hcan.files import code_version
from hcan.variables import REPEATABLE_CUBLAS, not_yet_set


def choose_device(name: str = "auto") -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda: PyTorch sees no GPU here. Use --device cpu, or check CUDA_VISIBLE_DEVICES.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    # Ask for kernels that repeat exactly, and for plain float32: cuDNN would otherwise use TF32 in the LSTM alone.
    os.environ.update(not_yet_set(REPEATABLE_CUBLAS))
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def describe_environment(device: torch.device) -> dict[str, str]:
    return {
        "code": code_version(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor(),
        "threads": str(torch.get_num_threads()),
        "precision": "float32",
    }


def multiplies_in_bfloat16(device: torch.device) -> bool:
    """Other processors would emulate it, and be slower. On GPUs it is unmeasured."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


@contextmanager
def gpu_memory(advice: str) -> Iterator[None]:
    """Explain running out of it, and hand it back afterwards: trials may come next on the same card."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_gpu_memory(error):
            raise UserError(f"The GPU ran out of memory. {advice}") from None
        raise
    finally:
        free_gpu_memory()


def is_out_of_gpu_memory(error: Exception) -> bool:
    """The driver, cuBLAS and cuDNN allocate for themselves, and their errors have no type of their own."""
    return isinstance(error, torch.OutOfMemoryError) or bool(
        re.search("CUDA.*out of memory|_ALLOC.*_FAILED", str(error))
    )


def free_gpu_memory() -> None:
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
