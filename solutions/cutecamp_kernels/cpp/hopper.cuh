// A Hopper GEMM from CUTLASS 3.x's builders. Its fusion and its scheduler are left open.
#pragma once

#include "problem.cuh"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

using BlockTile = cute::Shape<cute::_128, cute::_256, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

template <class Fusion, class Scheduler = cutlass::gemm::PersistentScheduler>
struct HopperGemm {
  using Arch = cutlass::arch::Sm90;
  using TensorCores = cutlass::arch::OpClassTensorOp;
  using RowMajor = cutlass::layout::RowMajor;
  using ColumnMajor = cutlass::layout::ColumnMajor;
  static constexpr int Alignment = 8;  // Elements: TMA's 16 bytes.

  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      Arch, TensorCores, BlockTile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
      float, float,               // The accumulator, and the arithmetic.
      void, RowMajor, Alignment,  // C: there is none, so it gets no shared memory.
      Half, RowMajor, Alignment,  // D
      cutlass::epilogue::TmaWarpSpecializedCooperative, Fusion>::CollectiveOp;

  // The epilogue comes first, because the stages get the shared memory that it leaves.
  using Stages = cutlass::gemm::collective::StageCountAutoCarveout<
      static_cast<int>(sizeof(typename Epilogue::SharedStorage))>;

  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      Arch, TensorCores,
      Half, RowMajor, Alignment,     // A
      Half, ColumnMajor, Alignment,  // B: the tags see it as (K, N), so this is K-major too.
      float, BlockTile, Cluster, Stages,
      cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

  using Kernel = cutlass::gemm::kernel::GemmUniversal<
      cute::Shape<int, int, int>, Mainloop, Epilogue, Scheduler>;
  using Adapter = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
  using FusionArguments = typename Epilogue::FusionCallbacks::Arguments;

  static char const* run(Problem const& p, FusionArguments const& fusion, cudaStream_t stream) {
    auto rows_of = [](int64_t length) { return cute::make_stride(length, cute::_1{}, int64_t{0}); };
    typename Adapter::Arguments arguments{
        cutlass::gemm::GemmUniversalMode::kGemm,
        {p.m, p.n, p.k},
        {p.a, rows_of(p.k), p.b, rows_of(p.k)},              // The mainloop's.
        {fusion, nullptr, rows_of(p.n), p.d, rows_of(p.n)},  // The epilogue's.
    };
    cudaGetDevice(&arguments.hw_info.device_id);
    arguments.hw_info.sm_count =
        cutlass::KernelHardwareInfo::query_device_multiprocessor_count(arguments.hw_info.device_id);
    arguments.scheduler.max_swizzle_size = p.band;
    return launch<Adapter>(arguments, stream);
  }

  // What the builders chose. This needs no GPU.
  static void describe(int* facts) {
    facts[0] = Mainloop::DispatchPolicy::Stages;
    facts[1] = Kernel::MaxThreadsPerBlock;
    facts[2] = Kernel::SharedStorageSize;
    facts[3] = sizeof(typename Epilogue::SharedStorage);
  }
};
