"""The cost of one warp's access to shared memory."""


def wavefronts(addresses: list[int], width: int) -> int:
    """Lane i reads `width` bytes, 4, 8 or 16, at the byte address `addresses[i]`."""
    # In each phase, find the bank that is asked for the most different words. About 10 lines.
    ### BEGIN SOLUTION
    lanes = 128 // width
    total = 0
    for first in range(0, 32, lanes):
        wanted: list[set[int]] = [set() for _ in range(32)]
        for address in addresses[first : first + lanes]:
            for word in range(address // 4, (address + width) // 4):
                wanted[word % 32].add(word)
        total += max(len(words) for words in wanted)
    return total
    ### END SOLUTION
