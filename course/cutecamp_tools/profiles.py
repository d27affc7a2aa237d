"""Nsight Compute's report on one launch, in plain words."""

import math
import re
from collections.abc import Iterator, Mapping

SECTIONS = ("SpeedOfLight", "LaunchStats", "Occupancy")
_NAMES = {
    "nanoseconds": "gpu__time_duration.sum",
    "blocks": "launch__grid_size",
    "threads": "launch__block_size",
    "sms": "launch__sm_count",
    "registers": "launch__registers_per_thread",
    "tensor": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "read": "dram__bytes_read.sum",
    "requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "local_loads": "smsp__sass_inst_executed_op_local_ld.sum",
    "local_stores": "smsp__sass_inst_executed_op_local_st.sum",
    "load_wavefronts": "smsp__sass_l1tex_data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "store_wavefronts": "smsp__sass_l1tex_data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "load_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "store_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
}
METRICS = tuple(_NAMES.values())

SATURATED = 80
BUSY = 60
"""Percent of its peak. A unit that is less busy than this does not hold the kernel back."""
_UNITS = {
    "Compute (SM) Throughput": ("the SMs", "To go faster, do less arithmetic, or cheaper."),
    "DRAM Throughput": (
        "device memory",
        "To go faster, move fewer bytes: fuse, or use a smaller type.",
    ),
    "L2 Cache Throughput": ("L2", "Ask L2 for less: use larger tiles, and all of each sector."),
}
_LIMITS = {
    "Registers": "registers",
    "Shared Mem": "shared memory",
    "Warps": "the SM's number of threads",
    "SM": "the SM's number of blocks",
    "Barriers": "barriers",
}
_SECTORS_AT_BEST = 16
"""32 threads that load 16 neighbouring bytes each."""


def explain(metrics: Mapping[str, float], details: str) -> str:
    """`details` is the page that `ncu` prints. What either lacks is passed over."""
    known = {short: metrics[name] for short, name in _NAMES.items() if name in metrics}
    rows = re.findall(r"(?m)^    (\S.*?)  .*?(-?\d[\d,]*(?:\.\d+)?)$", details)
    # The first of a name counts: a full report gives "Memory Throughput" again, in bytes.
    page = {name: float(value.replace(",", "")) for name, value in reversed(rows)}
    faults = [f"- {fault}" for fault in _faults(known, page)]
    lines = [*_launch(known, page), *_busiest(known, page, bool(faults))]
    return "\n".join([*lines, *(["Look into this:", *faults] if faults else [])])


def _launch(known: dict[str, float], page: dict[str, float]) -> Iterator[str]:
    if {"nanoseconds", "blocks", "threads", "registers"} <= known.keys():
        yield (
            f"It took {known['nanoseconds'] / 1e3:,.1f} µs: {known['blocks']:,.0f} blocks of "
            f"{known['threads']:.0f} threads, with {known['registers']:.0f} registers each."
        )
    limits = {words: page.get(f"Block Limit {name}", math.inf) for name, words in _LIMITS.items()}
    if (fit := min(limits.values())) < math.inf and "Achieved Occupancy" in page:
        causes = " and by ".join(words for words, limit in limits.items() if limit == fit)
        yield (
            f"An SM holds {fit:.0f} at a time, limited by {causes}. Occupancy was "
            f"{page['Achieved Occupancy']:.0f}%."
        )


def _busiest(known: dict[str, float], page: dict[str, float], faulty: bool) -> Iterator[str]:
    if not (loads := {name: page[name] for name in _UNITS if name in page}):
        return
    shares = [f"{_UNITS[name][0]} {load:.0f}%" for name, load in loads.items()]
    shares += [f"the tensor cores {known['tensor']:.0f}%"] if known.get("tensor") else []
    yield f"How busy each unit was, against its peak: {', '.join(shares)}."
    busiest = max(loads, key=loads.__getitem__)
    if busiest == "L2 Cache Throughput" and loads.get("DRAM Throughput", 0) >= BUSY:
        busiest = "DRAM Throughput"  # Every byte of it passes through L2, and keeps that busy too.
    unit, advice = _UNITS[busiest]
    if loads[busiest] >= BUSY:
        verdict = "So it is limited by" if loads[busiest] >= SATURATED else "The nearest limit is"
        yield f"{verdict} {unit}." + f" {advice}" * (not faulty)
    elif page.get("Memory Throughput", 0) >= BUSY:
        yield "So it is limited inside the SMs, by L1 and shared memory. Use fewer, wider accesses."
    else:
        yield "None is near its limit: the kernel mostly waits, or is too small to fill the chip."


def _faults(known: dict[str, float], page: dict[str, float]) -> Iterator[str]:
    if local := known.get("local_loads", 0) + known.get("local_stores", 0):
        yield (
            f"Spills: warps ran {local:,.0f} loads and stores of local memory. Give each thread "
            "less to hold, and index arrays in registers only by constants."
        )
    waves = page.get("Waves Per SM", 0)
    if known.get("blocks", math.inf) < known.get("sms", 0):
        yield (
            f"Too few blocks: {known['blocks']:.0f} for {known['sms']:.0f} SMs, so the others "
            "stand idle. Use smaller tiles, or split the longest loop among blocks."
        )
    elif waves > 1 and waves / math.ceil(waves) < 0.75:
        yield f"A thin last wave: {waves:.2f} waves take as long as {math.ceil(waves)}."
    if (each := known.get("sectors", 0) / (known.get("requests") or 1)) > _SECTORS_AT_BEST + 1:
        yield (
            f"Uncoalesced loads: one load by a warp touches {each:.0f} sectors, and at most "
            f"{_SECTORS_AT_BEST} can be full. Give neighbouring threads neighbouring addresses."
        )
    for verb in ("load", "store"):
        conflicts, wavefronts = (known.get(f"{verb}_{x}", 0) for x in ("conflicts", "wavefronts"))
        if wavefronts and conflicts > wavefronts / 4:
            yield (
                f"Bank conflicts: {min(conflicts / wavefronts, 1):.0%} of the wavefronts of shared "
                f"memory's {verb}s are repeats. Swizzle or pad the layout."
            )
