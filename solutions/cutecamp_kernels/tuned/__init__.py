"""The kernels behind `linear`, and the rule that chooses among them."""
