"""A model of shared memory's banks, written from the CUDA programming guide.

There are 32 banks, each 4 bytes wide. In one pass, a *wavefront*, each bank delivers one word, to
any number of lanes. A warp's access is served in *phases* of 128 bytes: all 32 lanes together for
4 bytes or fewer each, 16 lanes at a time for 8 bytes, and 8 at a time for 16 (as `ldmatrix` and
`stmatrix` are, a row to a lane). Only lanes of one phase can conflict.

The hardware can also merge phases whose lanes ask for the same addresses. The model does not, so
for a wide broadcast it may count too many.
"""

from collections import Counter
from collections.abc import Iterable

BANKS = 32
WORD = 4
WIDTHS = (1, 2, 4, 8, 16)


def bank(address: int) -> int:
    """The bank that holds this byte."""
    return address // WORD % BANKS


def phases(addresses: Iterable[int], width: int = WORD) -> list[list[int]]:
    """The byte addresses of lanes 0, 1, 2 and so on, in the groups that are served together."""
    lanes = [int(address) for address in addresses]
    if width not in WIDTHS:
        raise ValueError(f"A lane accesses 1, 2, 4, 8 or 16 bytes, not {width}.")
    if not 1 <= len(lanes) <= 32:
        raise ValueError(f"Give one address for each of 1 to 32 lanes, not {len(lanes)}.")
    for lane, address in enumerate(lanes):
        if address < 0 or address % width:
            raise ValueError(
                f"Lane {lane} has address {address}. An access of {width} bytes needs a byte "
                f"address that is a multiple of {width}, and not negative."
            )
    together = BANKS * WORD // max(width, WORD)
    return [lanes[first : first + together] for first in range(0, len(lanes), together)]


def queues(phase: Iterable[int], width: int = WORD) -> list[int]:
    """For each bank, how many different words one phase wants from it."""
    words = {byte // WORD for address in phase for byte in range(address, address + width, WORD)}
    wanted = Counter(word % BANKS for word in words)
    return [wanted[number] for number in range(BANKS)]


def wavefronts(addresses: Iterable[int], width: int = WORD) -> int:
    """The passes that one warp's access takes, if each lane has `width` bytes at its address."""
    return sum(max(queues(phase, width)) for phase in phases(addresses, width))


def conflicts(addresses: Iterable[int], width: int = WORD) -> int:
    """Wavefronts beyond one for each phase, as Nsight Compute counts bank conflicts."""
    return sum(max(queues(phase, width)) - 1 for phase in phases(addresses, width))
