// The functor and the tile order, run on the CPU: CUTLASS_HOST_DEVICE compiles them for both.
#include "problem.cuh"
#include "snake.cuh"
#include "soft_cap.cuh"

// Caps eight values in place, as one fragment.
EXPORT void cap_fragment(float* values, float cap) {
  cutlass::Array<float, 8> x, caps;
  for (int i = 0; i < 8; ++i) x[i] = values[i];
  caps.fill(cap);
  x = SoftCap<cutlass::Array<float, 8>>{}(x, caps);
  for (int i = 0; i < 8; ++i) values[i] = x[i];
}

EXPORT void snake_order(Place* places, int count, int band, int length) {
  for (int position = 0; position < count; ++position) {
    places[position] = snake(position, band, length);
  }
}
