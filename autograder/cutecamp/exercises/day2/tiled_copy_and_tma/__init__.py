"""Lab 2.2: TiledCopy and TMA."""
