// plain.cu's GEMM under a tile scheduler of our own.
#include "hopper.cuh"
#include "snake.cuh"

struct SnakeOrder {};  // The tag that a user names.

namespace cutlass::gemm::kernel::detail {

// The base class walks the positions, and asks its subclass where each one lies.
struct SnakeScheduler : StaticPersistentTileScheduler<SnakeScheduler> {
  using StaticPersistentTileScheduler::StaticPersistentTileScheduler;

  static CUTLASS_DEVICE cute::tuple<int32_t, int32_t> get_work_idx_m_and_n(
      uint64_t position, FastDivmodU64Pow2 const& cluster_along,
      FastDivmodU64Pow2 const& cluster_across, FastDivmodU64 const& clusters_along,
      int32_t log_band, RasterOrder raster) {
    // Move whole clusters, whose blocks share their loads. Then add this block's place in its own.
    Place place = snake(cluster_along.divide(position), 1 << log_band, clusters_along.divisor);
    int across = place.across * cluster_across.divisor, along = place.along * cluster_along.divisor;
    dim3 block = cute::block_id_in_cluster();
    if (raster == RasterOrder::AlongN) return {across + int(block.x), along + int(block.y)};
    return {along + int(block.x), across + int(block.y)};
  }

  // The kernel asks for these too. Like the stock scheduler, ours has no pipeline or workspace.
  using Stock = PersistentTileSchedulerSm90;
  using Pipeline = Stock::Pipeline;
  using ThrottlePipeline = Stock::ThrottlePipeline;
  using SharedStorage = Stock::SharedStorage;
  using CLCResponse = Stock::CLCResponse;
  template <class, class, class... Any>
  static size_t get_workspace_size(Any const&...) { return 0; }
  template <class, class, class... Any>
  static Status initialize_workspace(Any const&...) { return Status::kSuccess; }
};

// This joins the tag to the class.
template <class Arch, class TileShape, class ClusterShape, uint32_t Stages>
struct TileSchedulerSelector<SnakeOrder, Arch, TileShape, ClusterShape, Stages> {
  using Scheduler = SnakeScheduler;
};

}  // namespace cutlass::gemm::kernel::detail

using Gemm = HopperGemm<cutlass::epilogue::fusion::ScaledAcc<Half, float>, SnakeOrder>;

EXPORT char const* gemm(Problem const* p, cudaStream_t stream) {
  return Gemm::run(*p, {/* alpha */ 1.0f}, stream);
}

EXPORT void describe(int* facts) { Gemm::describe(facts); }
