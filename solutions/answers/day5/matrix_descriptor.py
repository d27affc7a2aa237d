"""The 64 bits that tell WGMMA where a K-major operand is."""


def descriptor(base: int, tile: tuple[int, int], stage: int, row: int, k16: int) -> int:
    # About 6 lines.
    ### BEGIN SOLUTION
    rows, tile_k = tile
    row_bytes = 2 * tile_k
    address = base + (stage * rows + row) * row_bytes + 32 * k16
    stride = 8 * row_bytes
    mode = {128: 1, 64: 2, 32: 3}[row_bytes]
    return address // 16 | 1 << 16 | stride // 16 << 32 | mode << 62
    ### END SOLUTION
