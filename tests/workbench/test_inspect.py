"""`inspect` reads the real compilers' output, with no GPU."""

import pytest
from benches import CUTE, TUNED, bench, says

from cutecamp.errors import InputError
from cutecamp.workbench.machine_code import Kernel

slow = pytest.mark.slow


def widths(kernel, kind="global load"):
    return [x.bytes for x in kernel.accesses if x.kind == kind for _ in range(x.count)]


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("@P0 LDG.E.U16 R2, desc[UR4][R2.64]", 2),
        ("LDG.E.LTC128B.CONSTANT R2, desc[UR4][R2.64]", 4),
        ("STG.E.64 desc[UR4][R2.64], R4", 8),
        ("LDGSTS.E.BYPASS.128 [R3], desc[UR4][R2.64]", 16),
        ("LDSM.16.MT88.2 R4, [R2]", 8),
        ("REDG.E.ADD.F32x4.FTZ.RN.STRONG.GPU desc[UR4][R2.64], R4", 16),
        ("UTMALDG.2D [UR8], [UR4]", None),
    ],
)
def test_an_access_has_its_width(text, width):
    instructions = [(text, "here"), ("@!PT LDS RZ, [RZ]", "here"), ("LDC R1, c[0x0][0x28]", "here")]
    (access,) = Kernel("k", "", 32, 8, 0, 0, instructions, []).accesses
    assert access.bytes == width


@slow
def test_triton_widths_follow_the_case_and_the_constants(tmp_path):
    wide = bench(tmp_path).using(BLOCK=512)
    report = wide.inspect(sass=True)
    (kernel,) = report.kernels
    assert (kernel.name, kernel.threads, kernel.spilled_bytes) == ("add_kernel", 128, 0)
    assert widths(kernel) == [16, 16] and kernel.count("LDG") == 2
    assert "STG.E.128" in kernel.listing("line 14 of mine.py: tl.store")
    assert "LDG" not in kernel.listing("tl.store") and "ld.global.v4" in kernel.ptx
    says(report, "passed", "case 1", "EXIT")
    ragged = wide.inspect(case=2, arch="sm_80")
    says(ragged, "passed", "sm_80", "No global load is wider than 4 bytes")
    assert widths(ragged.kernels[0]) == [4] * 8
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]
    with pytest.raises(InputError, match="no case 3"):
        wide.inspect(case=3)


@slow
def test_each_configuration_and_each_launch_is_shown(tmp_path):
    more = """
    @triton.jit
    def sum_kernel(x_ptr):
        tl.store(x_ptr, tl.sum(tl.load(x_ptr + tl.arange(0, 256))))

    def kernel(x, y, out, first=kernel):
        first(x, y, out)
        sum_kernel[(1,)](out)
    """
    kernels = bench(tmp_path, bench(tmp_path, more=TUNED).path.read_text(), more).inspect().kernels
    assert [(k.name, k.threads) for k in kernels] == [
        ("add_kernel", 32),
        ("sum_kernel", 128),
        ("add_kernel", 64),
    ]
    assert kernels[2].configuration.startswith("BLOCK=128, num_warps=2")
    assert all("of mine.py" in access.line for access in kernels[1].accesses)


@slow
def test_a_cute_entry_is_compiled_for_the_alignment_that_its_tensors_have(tmp_path):
    more = """
    def inputs():
        yield torch.ones(4096).half(),
        yield torch.ones(4097).half()[1:],
    """
    both = bench(tmp_path, CUTE, more)
    aligned, shifted = both.inspect(case=1), both.inspect(case=2)
    says(aligned, "passed", "dynamic shapes; `x`, `out` aligned to 16 bytes")
    says(shifted, "passed", "`x` aligned to 2 bytes")
    assert (widths(aligned.kernels[0]), widths(shifted.kernels[0])) == ([16], [2] * 8)
    assert aligned.kernels[0].shared_bytes == 0
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


SHARED = """
@cute.kernel
def spilling_kernel(x, index, size: cutlass.Constexpr):
    staged = cutlass.memory.SmemAllocator().allocate_tensor(cutlass.Int8, cute.make_layout(size))
    held = cute.make_rmem_tensor(cute.size(x), cutlass.Int8)
    held.store(x.load())
    staged[index] = held[index]
    cute.arch.sync_threads()
    x[0] = staged[0]

class Entry:
    @cute.jit
    def __call__(self, x, index: cutlass.Int32, size: cutlass.Constexpr):
        spilling_kernel(x, index, size).launch(grid=(1, 1, 1), block=(32, 2, 1))

kernel, SIZE = Entry(), 3000
def reference(x, index, size): x[0] = x[index]
def inputs(): yield torch.ones(256, dtype=torch.int8), 5, SIZE
"""


@slow
def test_static_shapes_constants_spills_and_shared_memory(tmp_path):
    report = bench(tmp_path, CUTE, SHARED).inspect()
    says(report, "passed", "static shapes", "Registers spill")
    (kernel,) = report.kernels
    assert (kernel.threads, kernel.shared_bytes) == (64, 3000) and kernel.spilled_bytes >= 256
    says(bench(tmp_path, CUTE, SHARED).using(SIZE=300_000).inspect(), "failed", "can't be launched")


BY_HAND = """
from cuda.bindings.driver import CUstream
from cutlass.cute.runtime import from_dlpack

entry = kernel

def kernel(x, out):
    stream = CUstream(torch.cuda.current_stream().cuda_stream)
    plain = [from_dlpack(t) for t in (x, out)]
    aligned = [from_dlpack(t, assumed_align=16) for t in (x, out)]
    compiled = [cute.compile(entry, *tensors, stream) for tensors in (plain, aligned)]
    compiled[1](*aligned, stream)
"""


@slow
def test_a_host_side_of_ones_own_shows_what_it_compiled(tmp_path):
    own = bench(tmp_path, CUTE, BY_HAND)
    assert [widths(kernel) for kernel in own.inspect().kernels] == [[2] * 8, [16]]
    assert own.verify().status != "failed"
