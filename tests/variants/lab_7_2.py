"""Every wrong kernel here ends by itself, or is refused before it is launched."""

from functools import partial

from variants import Variant

rounding = partial(Variant, "fp8-rounding")
error = partial(Variant, "quantization-error")
gemm = partial(Variant, "gemm-fp8")
grouped = partial(Variant, "triton-grouped")

PROMOTION = """\
                for i in cutlass.range_constexpr(cute.size(part_shape)):
                    parts[i, part] += scale * partials[part][i]
"""
SCALED_AT_THE_END = "        total.store(total.load() * scale)\n        return total, step"

VARIANTS = [
    rounding("frexp's exponent", {"exponent - 1 -": "exponent -"}, "0.5 × 2¹"),
    rounding("no subnormals", {"np.maximum(np.abs(x), 2.0**lowest)": "x"}, "stops shrinking"),
    rounding("cut off", {"np.rint": "np.trunc"}, "cuts off"),
    rounding("ties up", {"np.rint(x / gap)": "np.floor(x / gap + 0.5)"}, "A tie goes"),
    rounding("one ceiling", {"np.clip(x, -largest, largest)": "np.minimum(x, largest)"}, "sign"),
    rounding(
        "by logarithm",
        {
            "np.ldexp(1.0, exponent - 1 - fraction_bits)": (
                "2 ** (np.floor(np.log2(np.abs(x).clip(2.0**lowest))) - fraction_bits)"
            )
        },
    ),
    error("signed amax", {"np.abs(x[part]).max()": "x[part].max()"}, "negative number"),
    error("the inverse scale", {"return q, scales": "return q, 1 / scales"}, "back to x"),
    error("a scale of 0", {" if amax else 1.0": ""}, "block of zeros"),
    error("whole blocks only", {"-(-x.shape[0] // height)": "x.shape[0] // height"}, "short"),
    error("one norm", {"np.linalg.norm(x, axis=1)": "np.linalg.norm(x)"}, "own norm"),
    error(
        "one scale along K",
        {"scales_a[:, j, None] * scales_b[owner, j]": "scales_a[:, :1] * scales_b[owner, 0]"},
        "change along K",
    ),
    error(
        "spread with kron",
        {
            "scales[rows // block[0], columns // block[1]]": (
                "np.kron(scales, np.ones(block))[: len(x), : x.shape[1]]"
            )
        },
    ),
    gemm(
        "not promoted",
        {
            "PART_N = 96": "PART_N = 192",
            "partials[part], a, b, partials[part]": "total, a, b, total",
            "ACCUMULATE, k32 > 0": "ACCUMULATE, True",
            PROMOTION: "",
            "        return total, step": SCALED_AT_THE_END,
        },
        "nothing is promoted",
        "any",
    ),
    gemm(
        "added up, but summed on the tensor cores",
        {
            "ACCUMULATE, k32 > 0": "ACCUMULATE, (block > 0) | (k32 > 0)",
            "for _ in cutlass.range(": "for block in cutlass.range(",
            "+= scale * partials[part][i]": "= scale * partials[part][i] + 1e-9 * parts[i, part]",
        },
        "every sum falls short",
    ),
    gemm("the step before", {"release(step)": "release(step - 1)"}, r"releases \[6, 7, 8", "any"),
    gemm("not cleared", {"        total.fill(0.0)\n": ""}, "Clear the total", "any"),
    gemm("always accumulating", {"k32 > 0": "True"}, "first WGMMA of every part", "any"),
    gemm("overwritten", {"parts[i, part] +=": "parts[i, part] ="}, "promoted|own chunk", "any"),
    gemm("one scale", {" * self.mScaleB[0]": ""}, "scale is missing", "any"),
    gemm("one part of B", {"k32, part, stage]": "k32, 0, stage]"}, "own columns of B"),
    gemm("one type", {"mB.element_type)": "mA.element_type)"}, "both types|e5m2|E5M2", "any"),
    gemm("a group in flight", {"(count - 1 - part)": "(1)"}, r"wait_group\(0\)", "any"),
    gemm("released early", {"part == count - 1": "part == 0"}, "Release each stage once", "any"),
    gemm(
        "the library's kernel",
        append="from cutecamp_kernels.hopper.fp8 import gemm",
        hint="does not allow",
        kind="any",
    ),
    gemm(
        "whole fragments, scaled at the end",
        {
            PROMOTION: (
                "                chunk, sums = parts[None, part], partials[part].load()\n"
                "                chunk.store(chunk.load() + sums.reshape(chunk.shape))\n"
            ),
            "        return total, step": SCALED_AT_THE_END,
        },
    ),
    grouped("stored to row T", {"(rows < end)": "(rows < T)"}, "runs past that expert's last row"),
    grouped("one expert late", {"0) <= tile_row": "0) < tile_row"}, "running total|wrong expert"),
    grouped("tiles rounded down", {"tl.cdiv(sizes, BLOCK_M)": "sizes // BLOCK_M"}, "Round each"),
    grouped(
        "empty experts not counted",
        {
            "before.to(tl.int32))": "before.to(tl.int32))\n    last = expert",
            "return expert, top": "return tl.sum((before & (sizes > 0)).to(tl.int32)), top",
            "each == expert": "each == last",
        },
        "wrong expert",
    ),
    grouped(
        "no spare programs",
        {"(total + experts * (BLOCK_M - 1)) // BLOCK_M": "triton.cdiv(total, BLOCK_M)"},
        "grid is too small",
    ),
    grouped("no C", {" + beta * c.to(tl.float32)": ""}, "β·C is missing"),
    grouped("C always read", {"inside & (beta != 0)": "inside"}, "do not read C"),
    grouped("one pitch", {"rows * c_pitch": "rows * d_pitch"}, "own pitch"),
    grouped(
        "sizes read on the host",
        {"(total + experts * (BLOCK_M - 1)) // BLOCK_M": "int(((sizes + 127) // 128).sum())"},
        "waits for the GPU",
    ),
    grouped(
        "a loop over the experts",
        append="""
@triton.jit
def find_rows(sizes_ptr, experts, tile_row, BLOCK_M: tl.constexpr, BLOCK_E: tl.constexpr):
    expert, top, end, start, left = 0, 0, 0, 0, tile_row
    for e in range(experts):
        size = tl.load(sizes_ptr + e)
        here = (left >= 0) & (left * BLOCK_M < size)
        expert = tl.where(here, e, expert)
        top = tl.where(here, start + left * BLOCK_M, top)
        end = tl.where(here, start + size, end)
        start, left = start + size, left - tl.cdiv(size, BLOCK_M)
    return expert, top, end
""",
    ),
]
