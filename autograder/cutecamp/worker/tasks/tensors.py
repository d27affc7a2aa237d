"""The grader's guarded buffers, as PyTorch tensors."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

Storages = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Buffer:
    """An operand inside its guard bands. See `cutecamp.checks.operands`."""

    name: str
    role: str
    alignment: int | None
    initial: torch.Tensor
    """The whole storage as it was sent, as integers, so that NaNs compare equal."""
    storage: torch.Tensor
    view: torch.Tensor
    """What the answer is given."""

    @classmethod
    def receive(cls, sent: dict[str, Any], device: str) -> "Buffer":
        initial = torch.from_numpy(sent["storage"].copy()).to(device)
        storage = initial.clone()
        typed = storage.view(getattr(torch, sent["dtype"]))
        view = typed.as_strided(sent["shape"], sent["strides"], sent["offset"])
        return cls(sent["name"], sent["role"], sent["alignment"], initial, storage, view)

    def copy(self) -> "Buffer":
        storage, view = self.initial.clone(), self.view
        view = storage.view(view.dtype).as_strided(view.shape, view.stride(), view.storage_offset())
        return Buffer(self.name, self.role, self.alignment, self.initial, storage, view)


@dataclass(frozen=True)
class Arguments:
    """The arguments of one call: buffers and plain numbers."""

    items: tuple[Buffer | float, ...]

    @classmethod
    def receive(cls, sent: list[Any], device: str) -> "Arguments":
        return cls(tuple(Buffer.receive(x, device) if isinstance(x, dict) else x for x in sent))

    @property
    def buffers(self) -> list[Buffer]:
        return [item for item in self.items if isinstance(item, Buffer)]

    @property
    def values(self) -> list[Any]:
        return [item.view if isinstance(item, Buffer) else item for item in self.items]

    def copy(self) -> "Arguments":
        return Arguments(tuple(x.copy() if isinstance(x, Buffer) else x for x in self.items))

    def reset(self) -> None:
        for buffer in self.buffers:
            buffer.storage.copy_(buffer.initial)

    def scramble(self, shift: int) -> None:
        """`reset`, but with each input's values moved along: new inputs of the same kind."""
        self.reset()
        for number, buffer in enumerate(self.buffers, 1):
            if buffer.role == "out":
                continue
            bits = buffer.view.view(buffer.storage.dtype)  # `roll` knows no FP8.
            if buffer.view.is_floating_point():
                bits.copy_(bits.roll(shift * number))
            else:  # Sizes or indices, whose meaning may depend on their column.
                bits.copy_(bits.roll(shift, 0))

    def same_as(self, other: "Arguments") -> bool:
        pairs = zip(self.buffers, other.buffers, strict=True)
        return all(torch.equal(ours.storage, theirs.storage) for ours, theirs in pairs)

    def changed(self) -> Storages:
        """Each storage that is no longer what the grader sent."""
        return download(self.changed_buffers())

    def changed_buffers(self) -> list[Buffer]:
        return [x for x in self.buffers if not torch.equal(x.storage, x.initial)]


def download(buffers: list[Buffer]) -> Storages:
    """Launches no kernel."""
    return {buffer.name: buffer.storage.cpu().numpy() for buffer in buffers}


def distinct(runs: list[Arguments]) -> list[list[Buffer]]:
    """The outcome of the first run, and of the first that differs from it, if one does."""
    odd = [run for run in runs[1:] if not run.same_as(runs[0])]
    return [run.changed_buffers() for run in (runs[0], *odd[:1])]
