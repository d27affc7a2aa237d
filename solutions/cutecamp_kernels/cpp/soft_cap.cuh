// cap * tanh(x / cap): close to x while x is small, and never beyond the cap.
#pragma once

#include "cutlass/array.h"
#include "cutlass/fast_math.h"

template <class T>
struct SoftCap {
  CUTLASS_HOST_DEVICE T operator()(T x, T cap) const {
    return cap * cutlass::fast_tanh(x * (T(1) / cap));
  }
};

// An epilogue calls its functor on a fragment: some of one thread's values, in registers.
template <class T, int N>
struct SoftCap<cutlass::Array<T, N>> {
  using Fragment = cutlass::Array<T, N>;

  CUTLASS_HOST_DEVICE Fragment operator()(Fragment const& x, Fragment const& cap) const {
    Fragment result;
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < N; ++i) result[i] = SoftCap<T>{}(x[i], cap[i]);
    return result;
  }
};
