// A tile order: sweep a band, then come back along the next, where the last one ended.
#pragma once

#include "cutlass/cutlass.h"

struct Place {
  int across, along;
};

// Bands are `band` places across and `length` along.
CUTLASS_HOST_DEVICE Place snake(int position, int band, int length) {
  int sweep = position / (band * length);
  int along = position / band % length;
  return {sweep * band + position % band, sweep % 2 ? length - 1 - along : along};
}
