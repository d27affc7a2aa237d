"""GEMMs in C++ against NVIDIA's CUTLASS headers: the sources, their compiler and their caller."""
