"""What the rehearsal must say of wrong variants, by exercise and name: regular expressions."""

_RELEASE = r"releases `s\w+` while the WGMMA at line \d+"
_UNRELEASED = r"(?s)wait for ever.*`consumer_release`"
_TAIL, _STORE_TAIL = "`producer_tail` must wait", "block exits.*`store_tail`"
_FENCE, _NOTHING = r"async proxy.*fence_proxy", "Nothing is written to"
_ZERO, _LACKS_C = "It is zero from", r"lacks beta·mC\[0, 0\]"
_MISPLACED, _UNWRITTEN = "That belongs at", "are never written"

CAUSES = {
    "cute-axpy": {
        "no bounds test": r"reads outside `x`.*x\[1100\]",
        "alpha forgotten": "It lacks `alpha`",
        "one block only": _UNWRITTEN,
    },
    "vector-add": {"no bounds test": "reads outside `mA`", "grid rounded down": _UNWRITTEN},
    "swizzled-transpose": {
        "no barrier": r"No barrier .* between line \d+ and line \d+",
        "a copy": _MISPLACED,
        "no store predicate": "writes outside `mB`",
    },
    "warp-matmul": {
        "every lane is lane 0": r"It lacks mA\[0, 2\]",
        "the atom is never called": _ZERO,
        "nothing stored": _NOTHING,
        "one tile of B": r"takes `mB\[0, 0\]`.*needs `mB\[0, 16\]`",
    },
    "gemm-mma": {
        "one barrier": "overwrites `sA`.*No barrier",
        "nothing multiplied": _ZERO,
        "the first 16 of each tile": r"It lacks mA\[0, 16\]",
        "B's tile at m": r"takes `mB\[0, 0\]`.*needs `mB\[128, 0\]`",
    },
    "gemm-cp-async": {
        "no commit": r"No `cp_async_commit_group\(\)`",
        "no barrier": r"No barrier between line \d+ and line \d+",
        "always stage 0": "an index is wrong",
    },
    "tma-copy": {
        "stores before the wait": "has not waited on it",
        "store not waited for": "block exits while the TMA store",
        "grid turned": _UNWRITTEN,
    },
    "gemm-tma-wgmma": {
        "no commit": r"No `warpgroup.commit_group\(\)`",
        "left in flight": r"wait_group\(1\)` at line \d+ skips",
        "no wait for the loads": "shared memory that nothing had written",
        "no fence": r"No `warpgroup.fence\(\)`",
        "never accumulates": "`ACCUMULATE` is False",
    },
    "tma-stack": {"no acquire": "No `fence_tma_desc_acquire`", "no update": _ZERO},
    "epilogue-direct": {
        "C is never read": _LACKS_C,
        "C is always read": "must not be read",
        "α is dropped": "It lacks `alpha`",
    },
    "epilogue-tma-store": {
        "no fence": _FENCE,
        "only the issuer waits": "tells only the warp that issued it",
        "no tail": _STORE_TAIL,
        "always the first subtile": _MISPLACED,
    },
    "epilogue-pipelined": {
        "no fence": _FENCE,
        "released with no wait": "releases .* while the TMA store",
        "C is never read": _LACKS_C,
        "D is never written": r"has mC\[0, 0\] in place of",
    },
    "gemm-warp-specialized": {
        "too many registers": r"ask for 40 \+ 232",
        "no release": _UNRELEASED,
        "release before the wait": _RELEASE,
        "no acquire": "`producer_acquire`",
        "no wait": "has not waited on it",
    },
    "gemm-multicast": {
        "no last release": _UNRELEASED,
        "release before the wait": _RELEASE,
        "no tail": _TAIL,
        "masks swapped": "announced 49,152 bytes",
        "itself twice": "16 arrivals.*count 24",
        "the same rows twice": _MISPLACED,
    },
    "cluster-reduce": {
        "only the block meets": "the whole cluster",
        "no wait": "remote store.*has not waited on it",
        "half of the inbox": r"It lacks .*mX\[0, 1024\]",
    },
    "gemm-own-pipeline": {
        "no tail": _TAIL,
        "no last release": _UNRELEASED,
        "no release": _UNRELEASED,
        "always K block 0": r"needs `mA\[0, 64\]`",
    },
    "gemm-persistent": {
        "no producer's tail": _TAIL,
        "the last stage kept": _UNRELEASED,
        "no store tail": _STORE_TAIL,
        "stage by K block": "a stage's index is wrong",
    },
    "gemm-stream-k": {
        "no reset": r"`mCounters\[\d+\]` is left at",
        "nothing saved": "global memory that nothing had written",
        "split tiles stored as they are": r"It lacks mA\[0, 0\]",
        "own partial first": "bits would change",
    },
    "gemm-assemble": {
        "N and M swapped": _UNWRITTEN,
        "nothing stored": _NOTHING,
        "no store tail": _STORE_TAIL,
    },
    "gemm-ping-pong": {"no store tail": "releases `sD` while the TMA store"},
    "gemm-final": {
        "no ReLU": "It lacks `max`",
        "one bias": r"needs `mBias\[1, 0\]`",
        "nothing stored": _NOTHING,
    },
    "attention-warp-specialized": {
        "scores in flight": r"K of step 2 is released while.*line \d+",
        "no rescaling": "different maxima",
        "K released at the end": r"Consumer 0 waits at line \d+",
    },
    "gemm-fp8": {
        "the step before": "step or parity is out of step",
        "not cleared": r"Is a `fill\(0.0\)` missing",
        "always accumulating": "set `ACCUMULATE` to False",
        "overwritten": "left out or overwritten",
        "one scale": "It lacks `mScaleB`",
        "one part of B": r"needs `mB\[96, 0\]`",
        "one type": "made for other types",
        "a group in flight": r"wait_group\(1\)` at line \d+ skips",
        "released early": _RELEASE,
    },
    "tile-ops": {
        "one WGMMA": r"It lacks mA\[0, 16\]",
        "no accumulation": "`ACCUMULATE` is False",
        "only the block's first warp stores": _UNWRITTEN,
    },
    "tile-gemm": {
        "no wait for WGMMA": "has not called `warpgroup.wait_group`",
        "no wait for the store": "has not called `cp_async_bulk_wait_group`",
        "one wait for all the strips": "has not called `cp_async_bulk_wait_group`",
        "places in tasks": _MISPLACED,
    },
    "tile-head-norm": {
        "never written back": "It lacks `1/",
        "a sum for a mean": "factor of 128",
        "no epsilon": "lacks 1e-06",
    },
    "solo-mlp-score": {
        "never cleared": r"In `max\(…\)`: It has mW\[0, 0\].* too many",
        "the padding counts": r"120·mV\[7\]·max\(mBias\[7\], 0\) too many",
        "half of the quad": r"It lacks mV\[4\]",
        "no ReLU": "It lacks `max`",
        "every row is stored": "writes outside `mScore`",
    },
    "solo-lora": {
        "the K block carries on": r"It lacks mU\[0, 0\]",
        "no update": r"It lacks mU\[0, 0\]",
    },
    "hunt-three-changes": {"no α": "It lacks `alpha`"},
    "solo-gemm": {"cleared once": "accumulator cleared for each tile", "whole bands": _UNWRITTEN},
    "rms-norm": {
        "no barrier": "No barrier",
        "registers not cleared": r"`fill\(0.0\)` missing",
        "one warp's sum": r"It lacks .*mX\[0, 256\]",
        "the mean of 4,096": "comes with a factor",
    },
    "gemm-swiglu": {
        "swapped": r"`mD\[0, 0\]` is wrong: the two are swapped",
        "wide tiles": "are never written.*Is the scheduler's tile as wide as what is stored",
        "the gate twice": "is wrong: both factors come from the gate",
        "no gate, and a wide store": "the gate's product alone.*`GatedEpilogue`",
        "no gate at all": "multiplies other sums together",
    },
}


def cause(variant):
    return CAUSES.get(variant.exercise, {}).get(variant.name)
