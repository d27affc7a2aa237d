// capped.cu's function and snaking.cu's order in CUTLASS 2.x, for compute capability 8.0 or later.
#include "problem.cuh"
#include "snake.cuh"
#include "soft_cap.cuh"
#include "cutlass/gemm/device/gemm.h"

// An output functor is the whole fusion: one fragment of sums and one of C in, one of D out.
struct BiasAndCap {
  static constexpr int kCount = 8;  // Elements in a fragment: one 16-byte store of D.
  using ElementOutput = Half;
  using ElementAccumulator = float;
  using ElementCompute = float;
  using FragmentOutput = cutlass::Array<Half, kCount>;
  using FragmentAccumulator = cutlass::Array<float, kCount>;
  struct Params {
    float cap = 1.0f;
  };

  FragmentAccumulator cap;
  CUTLASS_HOST_DEVICE explicit BiasAndCap(Params const& params) { cap.fill(params.cap); }
  CUTLASS_HOST_DEVICE bool is_source_needed() const { return true; }
  CUTLASS_HOST_DEVICE void set_k_partition(int, int) {}  // For split-K, which is off.

  CUTLASS_HOST_DEVICE FragmentOutput operator()(FragmentAccumulator const& sums) const {
    cutlass::NumericArrayConverter<Half, float, kCount> narrow;
    return narrow(SoftCap<FragmentAccumulator>{}(sums, cap));
  }
  CUTLASS_HOST_DEVICE FragmentOutput operator()(FragmentAccumulator const& sums,
                                                FragmentOutput const& source) const {
    cutlass::NumericArrayConverter<float, Half, kCount> widen;
    return (*this)(cutlass::plus<FragmentAccumulator>{}(sums, widen(source)));
  }
};

// A threadblock swizzle maps a block's index to its tile. The stock one lays out a grid with a
// band in each row; ours keeps that grid, and reads it in another order.
struct SnakeSwizzle : cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8> {
  CUTLASS_DEVICE static cutlass::gemm::GemmCoord get_tile_offset(int log_band) {
    Place place = snake(blockIdx.y * gridDim.x + blockIdx.x, 1 << log_band, gridDim.x >> log_band);
    return {place.along, place.across, int(blockIdx.z)};
  }
};

using cutlass::gemm::GemmShape;
using Gemm = cutlass::gemm::device::Gemm<
    Half, cutlass::layout::RowMajor,     // A
    Half, cutlass::layout::ColumnMajor,  // B, as (K, N)
    Half, cutlass::layout::RowMajor,     // C and D
    float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    GemmShape<128, 128, 32>,  // A block's tile,
    GemmShape<64, 64, 32>,    // a warp's,
    GemmShape<16, 8, 16>,     // and one mma.sync.
    BiasAndCap, SnakeSwizzle, /* stages */ 4>;

EXPORT char const* gemm(Problem const* p, cudaStream_t stream) {
  // The bias goes in as C, with a row stride of 0.
  Gemm::Arguments arguments{
      {p->m, p->n, p->k}, {p->a, p->k}, {p->b, p->k}, {p->bias, 0}, {p->d, p->n}, {p->cap}};
  return launch<Gemm>(arguments, stream);
}

EXPORT void describe(int* facts) {
  facts[0] = Gemm::kStages;
  facts[1] = Gemm::GemmKernel::kThreadCount;
  facts[2] = sizeof(Gemm::GemmKernel::SharedStorage);
  facts[3] = sizeof(Gemm::GemmKernel::Epilogue::SharedStorage);
}
