// D = A * transpose(B), with nothing of our own.
#include "hopper.cuh"

using Gemm = HopperGemm<cutlass::epilogue::fusion::ScaledAcc<Half, float>>;

EXPORT char const* gemm(Problem const* p, cudaStream_t stream) {
  return Gemm::run(*p, {/* alpha */ 1.0f}, stream);
}

EXPORT void describe(int* facts) { Gemm::describe(facts); }
