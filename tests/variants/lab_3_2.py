"""Every thread still reaches each barrier that is left, so no kernel here can hang."""

from functools import partial

from variants import Variant

rows = partial(Variant, "stmatrix-rows")
layout = partial(Variant, "staging-layout")
staged = partial(Variant, "epilogue-tma-store")

FENCE = 'cute.arch.fence_proxy("async.shared", space="cta")'
FREE = "sync(consumer)  # The other warps learn that the buffer is free."
FULL = "sync(consumer)  # The issuer learns that the buffer is full."
BITS = "(line // 8).bit_length() - 1"
RACE = r"Case \d+ of|"
"""A GPU may show the race in any case. If it does not, the build check must name the cause."""

VARIANTS = [
    rows(
        "each lane's own pointer",
        {"pointers[8 * matrix + lane // 4]": "pointers[lane]"},
        "not where lane l",
    ),
    rows("matrices in row order", {"right, lower =": "lower, right ="}, "below matrix 0"),
    rows("eight columns a step", {"16 * instruction": "8 * instruction"}, "16 columns"),
    rows("sixteen rows at once", {"8 * lower + row": "lane % 16"}),
    layout("no swizzle", {BITS: "0"}, "8-way bank conflict"),
    layout("a swizzle in elements", {", 4, 3)": ", 3, 3)"}, "acts on bytes"),
    layout("always 16-byte lines", {"(64, 32, 16, 8)": "(8,)"}, "can be 128 bytes"),
    layout("always three bits", {BITS: "3"}, "none of TMA's"),
    layout("atoms along the row", {"else (0, 1, 2)": "else (1, 0, 2)"}, "Check `order`"),
    layout("always row-major", {"if m_major:\n": "if False:\n"}, "along M"),
    layout(
        "a plain layout",
        {"cute.make_composed_layout(swizzle, 0, plain)": "plain"},
        "ComposedLayout",
    ),
    layout(
        "the library's helper",
        append="from cutlass.utils.hopper_helpers import make_smem_layout_epi as f\ng = f",
        hint="does not allow",
    ),
    layout("a table of bits", {BITS: "{64: 3, 32: 2, 16: 1, 8: 0}[line]"}),
    staged("no fence", {FENCE: "pass"}, RACE + "fences its own", "any"),
    staged(
        "the fence after the barrier",
        {f"{FENCE}\n            {FULL}": f"sync(consumer)\n            {FENCE}"},
        RACE + "fences its own",
        "any",
    ),
    staged("only the issuer waits", {FREE: "pass"}, RACE + "tells the other warps", "any"),
    staged(
        "no commit", {"cute.arch.cp_async_bulk_commit_group()": "pass"}, RACE + "has closed", "any"
    ),
    staged(
        "no tail",
        {"cute.arch.cp_async_bulk_wait_group(0, read=True)": "pass"},
        RACE + "store_tail",
        "any",
    ),
    staged("always the first subtile", {"tRrAcc[None, subtile]": "tRrAcc[None, 0]"}, "subtile i"),
    staged(
        "one barrier, with the wait made a subtile early",
        {
            "cute.arch.cp_async_bulk_wait_group(config.store_stages - 1, read=True)": "pass",
            FREE: "",
            FULL: "if issuer:\n                cute.arch.cp_async_bulk_wait_group(0, read=True)\n"
            "            sync(consumer)",
        },
    ),
    staged("four narrow buffers", {"store_n=64, store_stages=2": "store_n=32, store_stages=4"}),
]
