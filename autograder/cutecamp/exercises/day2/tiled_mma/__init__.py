"""Lab 2.1: TiledMMA."""
