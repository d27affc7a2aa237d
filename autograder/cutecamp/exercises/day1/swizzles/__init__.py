"""Lab 1.2: swizzles and tensors."""
