"""`inspect`: what the compiler made of a kernel. It never uses a GPU."""

from cutecamp.checks.build import MAX_CONFIGURATIONS
from cutecamp.errors import NotMeasured
from cutecamp.workbench.desk import Request, architecture
from cutecamp.workbench.machine_code import Kernel
from cutecamp.workbench.reports import Report, counted, table
from cutecamp.worker.references import in_worker
from cutecamp_tools.cards import CARDS

with in_worker():
    from cutecamp.workbench.tasks import inspect as tasks

_SHARED_LIMITS = {
    "sm_80": CARDS["A100"]["shared_per_block"],
    "sm_86": CARDS["RTX 3090"]["shared_per_block"],
    "sm_89": CARDS["RTX 3090"]["shared_per_block"],
    "sm_90a": CARDS["H100"]["shared_per_block"],
}
_ROWS_SHOWN = 24
_LINE_SHOWN = 72


def run(request: Request, case: int | None, arch: str | None) -> Report:
    arch = architecture(request.gpu, arch)
    variants: list[list[Kernel]] = []
    with request.desk(on_gpu=False, arch=arch) as desk:
        lines = [f"Compiled for {arch}, on {desk.slowly(tasks.choose, case=case)}."]
        while len(variants) < MAX_CONFIGURATIONS:
            request.progress(f"compiling for {arch}")
            if (sent := desk.slowly(tasks.next_kernels, arch=arch)) is None:
                break
            variants.append([Kernel(**kernel) for kernel in sent])
        else:
            lines.append(f"It stopped after {MAX_CONFIGURATIONS} of `autotune`'s configurations.")
        notes = desk.slowly(tasks.notes)
    # A kernel that is launched twice, or that is not tuned, is shown once.
    firsts: dict[tuple[str, str], Kernel] = {}
    for kernel in (kernel for some in variants for kernel in some):
        firsts.setdefault((kernel.name, kernel.sass), kernel)
    kernels = list(firsts.values())
    if not kernels:
        raise NotMeasured(" ".join(["`kernel` compiled no Triton or CuTe kernel.", *notes]))
    limit = _SHARED_LIMITS.get(arch)
    lines += notes
    for kernel in kernels:
        lines += ["", *_describe(kernel, arch, limit)]
    fits = any(not any(_too_large(kernel, limit) for kernel in some) for some in variants)
    return Report("inspect", "passed" if fits else "failed", "\n".join(lines), kernels=kernels)


def _short(line: str) -> str:
    return line if len(line) <= _LINE_SHOWN else f"{line[: _LINE_SHOWN - 1]}…"


def _too_large(kernel: Kernel, limit: int | None) -> bool:
    return bool(limit and (kernel.shared_bytes or 0) > limit)


def _describe(kernel: Kernel, arch: str, limit: int | None) -> list[str]:
    tuned = f", with {kernel.configuration}" * bool(kernel.configuration)
    lines = [f"{kernel.resources()}; {counted(len(kernel.instructions), 'instruction')}."]
    if products := kernel.tensor_core_instructions():
        lines.append(f"Tensor cores: {', '.join(f'{n} × {x}' for x, n in products.items())}.")
    rows = [
        [x.kind, f"{x.count} × {f'{x.bytes} B' if x.bytes else 'tile'}", x.opcode, _short(x.line)]
        for x in kernel.accesses
    ]
    lines += table(rows[:_ROWS_SHOWN], right=(1,))
    if len(rows) > _ROWS_SHOWN:
        lines.append(f"… and {len(rows) - _ROWS_SHOWN} more, in the kernel's `accesses`.")
    if _too_large(kernel, limit):
        lines.append(
            f"It can't be launched: a block on {arch} may have {limit:,} bytes of shared memory."
        )
    if kernel.spilled_bytes:
        lines.append(
            "Registers spill to local memory, which is as slow as global memory. Give each thread "
            "less to hold, with a smaller tile or more warps."
        )
    for kind in ("global load", "global store"):
        widths = [(x.bytes or 0, x.count) for x in kernel.accesses if x.kind == kind]
        if sum(n for _, n in widths) >= 4 and (widest := max(widths)[0]) <= 4:
            lines.append(
                f"No {kind} is wider than {counted(widest, 'byte')}, and one can move 16. If a "
                "thread's elements are neighbours, the compiler can't tell that they are aligned, "
                "or that one mask covers them all."
            )
    return [f"{kernel.name}{tuned}", *(f"  {line}" for line in lines)]
