"""Attention as its formula, with every mask that the library has."""

import torch


def visible(queries, keys, causal, lengths):
    """(batch, queries, keys)."""
    query = torch.arange(queries, device=lengths.device)[:, None]
    key, lengths = torch.arange(keys, device=lengths.device), lengths.clamp(0, keys)[:, None, None]
    lead = lengths - queries if causal == "lower_right" else 0 if causal else keys
    return (key < lengths) & (key <= query + lead)


def exact(q, k, v, causal, scale, lengths):
    sees = visible(q.shape[2], k.shape[2], causal, lengths)[:, None]
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = (q @ k.mT * (scale or q.shape[3] ** -0.5)).masked_fill(~sees, -1e300)
    return (scores.softmax(-1) * sees) @ v
