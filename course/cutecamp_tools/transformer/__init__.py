"""Day 8's Llama: the kernels that it calls, its parts, training it and timing it."""
