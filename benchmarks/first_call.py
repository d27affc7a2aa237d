"""How long each operator's first call takes, compiled and then from the cache on disk.

python benchmarks/first_call.py
"""

import os
import subprocess
import sys
import tempfile
import time


def first_calls() -> None:
    import torch

    from cutecamp_kernels import attention, linear, rms_norm, swiglu

    x = torch.randn(1, 8, 1024, 128, dtype=torch.bfloat16, device="cuda")
    weight = x[0, 0]
    calls = {
        "linear": lambda: linear(x, weight),
        "attention": lambda: attention(x, x, x),
        "rms_norm": lambda: rms_norm(x, weight[0]),
        "swiglu": lambda: swiglu(x, weight, weight),
    }
    for name, call in calls.items():
        torch.cuda.synchronize()
        began = time.perf_counter()
        call()
        torch.cuda.synchronize()
        print(f"  {name:<10}{time.perf_counter() - began:6.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for process in ("first", "second"):
            print(f"In the {process} process:", flush=True)
            environment = os.environ | {"CUTECAMP_CACHE_DIR": cache}
            subprocess.run([sys.executable, __file__, "--calls"], env=environment, check=True)


if __name__ == "__main__":
    (first_calls if "--calls" in sys.argv else main)()
