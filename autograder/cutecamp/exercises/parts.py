"""Parts of the kernel library, in the groups from which an exercise's `uses` is made.

A name is a module or a definition of `cutecamp_kernels`. What no list names is closed, so a new
kernel in the library is nobody's answer.
"""

THE_COURSE = ("cutecamp_kernels", "cutecamp_tools")
"""As `forbidden`, it leaves a `solo-` exercise the compilers and PyTorch alone."""

AMPERE_TILES = ("ampere.config", "ampere.tiles", "ampere.epilogue")
AMPERE_MMA = ("ampere.gemm_mma.make_block_mma", "ampere.gemm_mma.multiply_tiles")

HOPPER_BASICS = (
    "hopper.config",
    "hopper.protocols",
    "hopper.scheduler.Block",
    "occupancy",
    "hopper.mainloop.TmaOperand",
    "hopper.mainloop.MainloopStorage",
    "hopper.scheduler.Work",
    "hopper.slabs.slab",
    "hopper.slabs.thread_in_consumer",
    "hopper.slabs.is_issuer",
    "hopper.slabs.TmaSubtiles",
)
SMALL = (*AMPERE_TILES, *HOPPER_BASICS)
"""Configurations, allocation and partitioning: no mainloop, epilogue, pipeline or schedule."""

PIPELINE = ("hopper.pipeline",)
SCHEDULER = ("hopper.scheduler", "hopper.reordered")
MAINLOOP = ("hopper.mainloop",)
EPILOGUE = ("hopper.epilogue", "hopper.slabs")
ONE_TILE = ("hopper.one_tile",)
STREAM_K = ("hopper.partition", "hopper.stream_k_scheduler", "hopper.workspace")
HOPPER = (*SMALL, *PIPELINE, *SCHEDULER, *MAINLOOP, *EPILOGUE, *STREAM_K, "hopper.whole_tile")
"""Every part of a Hopper GEMM, but no kernel that joins them."""
HOPPER_KERNELS = ("hopper.kernel", "hopper.plug_in", "hopper.ping_pong", "hopper.stream_k")

ROUND_AN_EPILOGUE = (*SMALL, *PIPELINE, *SCHEDULER, *MAINLOOP, "hopper.plug_in")
ROUND_A_MAINLOOP = (*SMALL, *SCHEDULER, *EPILOGUE, *ONE_TILE)
"""With `PIPELINE`, unless that is to be written too."""

TRITON = ("triton_mainloop", "triton_strided.grid", "triton_strided.product_tile")
TILES = ("tiles.shared", "tiles.registers", "tiles.matrices")
ATTENTION = tuple(
    f"fused_attention.{module}"
    for module in ("config", "consumer", "loader", "roles", "scheduler", "softmax")
)

_EVT = ("context", "signature", "node", "activations", "compute", "loads", "stores", "tree")
_EVT_KERNELS = ("evt.hopper", "evt.ampere", "evt.host", "evt.device", "evt.in_place")


def evt(*, but: str = "") -> tuple[str, ...]:
    """The tree's nodes and the kernels that take a tree, less the module that is to be written."""
    return (
        *(f"evt.{module}" for module in _EVT if module != but),
        *_EVT_KERNELS,
        *HOPPER,
        "hopper.plug_in",
    )
