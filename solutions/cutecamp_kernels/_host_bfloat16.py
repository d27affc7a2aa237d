"""BF16 in the DSL's host mode, on x86 processors that have no instruction for it.

There LLVM rounds to BF16 by calling `__truncsfbf2`, which the DSL does not ship and libgcc has
only since GCC 13, so compiling ends with "Symbols not found". Our own programs bring the routine
with them, and the linker finds it there.
"""

from cutlass._mlir import ir

# To nearest, and a tie to the even neighbour. A NaN stays one.
_ROUTINE = """
llvm.func @__truncsfbf2(%value: f32) -> bf16 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %sixteen = llvm.mlir.constant(16 : i32) : i32
  %under_half = llvm.mlir.constant(0x7FFF : i32) : i32
  %quiet_nan = llvm.mlir.constant(0x7FC0 : i32) : i32
  %bits = llvm.bitcast %value : f32 to i32
  %upper = llvm.lshr %bits, %sixteen : i32
  %odd = llvm.and %upper, %one : i32
  %bias = llvm.add %under_half, %odd : i32
  %biased = llvm.add %bits, %bias : i32
  %nearest = llvm.lshr %biased, %sixteen : i32
  %is_nan = llvm.fcmp "uno" %value, %value : f32
  %nan = llvm.or %upper, %quiet_nan : i32
  %chosen = llvm.select %is_nan, %nan, %nearest : i1, i32
  %short = llvm.trunc %chosen : i32 to i16
  %result = llvm.bitcast %short : i16 to bf16
  llvm.return %result : bf16
}
"""


def link() -> None:
    """Add the routine to the program that is being traced. Call it once, from host code."""
    program = ir.InsertionPoint.current.block.owner.operation
    while program.parent is not None:
        program = program.parent
    library = ir.Module.parse(_ROUTINE)
    program.regions[0].blocks[0].append(library.body.operations[0])
