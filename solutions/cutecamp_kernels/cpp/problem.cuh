// What crosses from Python, and the host calls that CUTLASS 2.x and 3.x have in common.
#pragma once

#include <cuda_runtime.h>

#include "cutlass/cutlass.h"
#include "cutlass/numeric_types.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

using Half = cutlass::half_t;

// D = f(A * transpose(B)). All are row-major and packed. `calling.py` mirrors this struct.
struct Problem {
  Half const* a;     // (m, k)
  Half const* b;     // (n, k)
  Half const* bias;  // (n), for the kernels that cap
  Half* d;           // (m, n)
  int m, n, k;
  int band;  // The scheduler's swizzle: 1, 2, 4 or 8.
  float cap;
};

// Returns null, or what went wrong.
template <class Gemm>
char const* launch(typename Gemm::Arguments const& arguments, cudaStream_t stream) {
  if (Gemm::get_workspace_size(arguments) != 0) return "this caller gives no workspace";
  Gemm gemm;
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = gemm.initialize(arguments, nullptr, stream);
  if (status == cutlass::Status::kSuccess) status = gemm.run(stream);
  return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
}
