"""A tiny Llama with random weights, a text for it to learn, and a training loop in FP16."""

from importlib.util import find_spec
from typing import Any

import torch

REMEDY = "It needs the `transformers` package: run `pip install 'transformers>=5.17,<6'`."
TINY = {
    "vocab_size": 128,
    "hidden_size": 128,
    "intermediate_size": 320,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.08,
}
TEXT = (
    b"A layout maps a coordinate to an offset. A tensor is a pointer and a layout. A tile is a "
    b"part of a tensor. A thread holds a part of a tile, a warp holds a part of a row, and a block "
    b"holds a part of the output. The producer loads a stage and the consumer multiplies it. The "
    b"producer waits for the consumer, and the consumer waits for the producer. A kernel that "
    b"reads each byte once runs at the speed of memory. A kernel that reuses each byte runs at "
    b"the speed of the tensor cores. "
)
"""Each byte is a token."""
BATCH, LENGTH = 2, 64
RATE = 2e-3
LOSS_SCALE = 256.0
"""The loss is multiplied by this before the backward pass, or small gradients would underflow."""


def installed() -> bool:
    return find_spec("transformers") is not None


def available() -> bool:
    """For a notebook's cell, which says why it does nothing."""
    if not installed():
        print(f"Not measured. {REMEDY}")
    return installed()


def llama(seed: int = 0, device: str | None = None, **changes: Any) -> Any:
    """In FP16, on the GPU if there is one. The same seed gives the same weights on one device."""
    from transformers import AutoModelForCausalLM, LlamaConfig

    torch.manual_seed(seed)
    config = LlamaConfig(**(TINY | changes), use_cache=False)
    with torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu")):
        return AutoModelForCausalLM.from_config(config, dtype=torch.float16).train()


def batch(step: int) -> torch.Tensor:
    """(BATCH, LENGTH) tokens, from places in the text that the step decides."""
    generator = torch.Generator().manual_seed(step)
    starts = torch.randint(len(TEXT) - LENGTH, (BATCH, 1), generator=generator)
    return torch.tensor(list(TEXT))[starts + torch.arange(LENGTH)]


def gradients(
    model: Any, tokens: torch.Tensor, labels: torch.Tensor
) -> tuple[float, dict[str, torch.Tensor | None]]:
    """The loss, and each parameter's gradient in FP32, or None if it got none."""
    model.zero_grad()
    loss = model(tokens.to(model.device), labels=labels.to(model.device)).loss
    (loss * LOSS_SCALE).backward()
    return loss.item(), {
        name: None if weight.grad is None else weight.grad.float() / LOSS_SCALE
        for name, weight in model.named_parameters()
    }


def train(model: Any, steps: int) -> list[float]:
    """Each step's loss. Adam updates FP32 copies of the weights, as FP16 would lose its steps."""
    masters = {name: weight.detach().float().clone() for name, weight in model.named_parameters()}
    optimizer, losses = torch.optim.Adam(masters.values(), lr=RATE), []
    for step in range(steps):
        loss, found = gradients(model, batch(step), batch(step))
        losses.append(loss)
        for name, master in masters.items():
            master.grad = found[name]
        optimizer.step()
        for name, weight in model.named_parameters():
            weight.detach().copy_(masters[name])
    return losses
