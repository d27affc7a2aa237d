"""What the rehearsal knows of a value: an index exactly, and data only by its origin."""
