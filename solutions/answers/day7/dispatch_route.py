"""Lab 7.3: the dispatcher's rules, as a model."""

LAYERS = ("Autocast", "Autograd", "ADInplaceOrView", "Python")
"""Highest priority first."""
BACKENDS = ("Meta", "CUDA", "CPU")
"""Likewise. All of them lie below the layers."""
EXPLICIT, IMPLICIT = "CompositeExplicitAutograd", "CompositeImplicitAutograd"


def route(
    kernels: set[str], tensors: list[set[str]], included: set[str], excluded: set[str]
) -> list[str]:
    # About 12 lines.
    ### BEGIN SOLUTION
    keys = included.union(*tensors) - excluded
    backend = next(key for key in BACKENDS if key in keys)
    last = next((name for name in (backend, EXPLICIT, IMPLICIT) if name in kernels), "error")
    visited: list[str] = []
    for layer in LAYERS:
        if layer not in keys:
            continue
        if layer == "Autograd" and last == IMPLICIT:
            break
        if layer in kernels or layer == "Python":
            visited.append(layer)
    return [*visited, last]
    ### END SOLUTION
