// D = soft_cap(A * transpose(B) + bias, cap), as a visitor tree with a functor of our own.
#include "hopper.cuh"
#include "soft_cap.cuh"

using namespace cutlass::epilogue::fusion;
constexpr auto Nearest = cutlass::FloatRoundStyle::round_to_nearest;

using Biased = Sm90EVT<Sm90Compute<cutlass::plus, float, float, Nearest>,
                       Sm90AccFetch,
                       Sm90RowBroadcast<0, BlockTile, Half, float>>;
using Capped = Sm90EVT<Sm90Compute<SoftCap, Half, float, Nearest>,
                       Biased,
                       Sm90ScalarBroadcast<float>>;
using Gemm = HopperGemm<Capped>;

EXPORT char const* gemm(Problem const* p, cudaStream_t stream) {
  // A type names its operation first. Its arguments name it last, after the children.
  Biased::Arguments biased{{/* accumulator */}, {p->bias}, {/* plus */}};
  Capped::Arguments capped{biased, {{p->cap}}, {/* SoftCap */}};
  return Gemm::run(*p, capped, stream);
}

EXPORT void describe(int* facts) { Gemm::describe(facts); }
