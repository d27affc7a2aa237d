"""Exercise definitions, one module for each lab. `cutecamp.core.catalog` finds them."""
