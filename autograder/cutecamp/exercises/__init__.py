"""Exercise definitions, one module for each lab. `cutecamp.catalog` finds them."""
