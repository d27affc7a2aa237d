"""What a check watches for while the interpreter runs: all that would pass there only by luck."""

import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar
from unittest import mock

import numpy as np
from numpy.typing import NDArray
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import PTXASError
from triton.runtime.interpreter import TensorHandle, _get_np_dtype

from cutecamp.errors import Failure, NotMeasured
from cutecamp.worker import job, tracebacks
from cutecamp.worker.interpreter.accesses import Accesses
from cutecamp.worker.interpreter.arithmetic import Arithmetic
from cutecamp.worker.interpreter.compiling import Compiler
from cutecamp.worker.tasks.tensors import Buffer

compiler = Compiler()

_UNDEFINED_INTEGER = 0x307B
"""Large enough to spoil a size or an index, and too small to make a loop endless."""
_HARDWARE_RULES = ("validate", "materialize_pointers", "create_assume")
"""The interpreter's functions whose assertions a GPU would enforce as well."""


class Inspection:
    """One call of a launcher. At the lines in `zeroed`, undefined lanes are 0 instead of NaN."""

    def __init__(self, buffers: list[Buffer], zeroed: Collection[str]) -> None:
        self.accesses = Accesses(buffers)
        self._zeroed = zeroed
        self._undefined: dict[str, None] = {}
        self._bfloat16: list[str] = []

    @contextmanager
    def active(self) -> Iterator["Inspection"]:
        prune = Autotuner.prune_configs

        def pruning(tuner: Autotuner, kwargs: dict[str, Any]) -> Any:
            compiler.note_tuning(tuner, kwargs)
            return prune(tuner, kwargs)

        with (
            mock.patch.object(Builder, "inspection", self),
            mock.patch.object(Autotuner, "prune_configs", pruning),
        ):
            yield self

    def findings(self) -> dict[str, Any]:
        """For `cutecamp.checks.interpreted`."""
        return {
            "note": self.accesses.stray,
            "overrun": self.accesses.overrun,
            "undefined": list(self._undefined),
            "bfloat16": self._bfloat16,
        }

    @contextmanager
    def launching(self, arguments: Mapping[str, Any]) -> Iterator[None]:
        """The kernel has compiled, so an error in running it is the interpreter's."""
        self.accesses.launch(arguments)
        try:
            yield
        except Failure as failure:
            if not self._undefined:
                raise
            hint = "An index may come from a masked load that has no `other`:"
            failure.args = ("\n".join([str(failure), hint, *self._undefined]),)
            raise
        except MemoryError:
            raise
        except NotMeasured as reason:
            try:
                compiler.assemble()
            except PTXASError as error:  # Inline PTX that `ptxas` refuses is wrong on any machine.
                raise error.with_traceback(reason.__traceback__) from None
            raise
        except Exception as error:
            if traceback.extract_tb(error.__traceback__)[-1].name in _HARDWARE_RULES:
                raise
            what = tracebacks.describe(error, job.labels, advise=False)
            raise NotMeasured(f"Triton's interpreter can't run this kernel. {what}") from None

    def undefined_lanes(self, like: TensorHandle) -> TensorHandle | None:
        """What a masked load gives in place of a missing `other`."""
        if not (line := _line()):
            return None
        self._undefined[line] = None
        if line in self._zeroed:
            return None
        kind = like.get_element_ty()
        dtype = _get_np_dtype(kind)
        # All bits but the sign make a NaN in every floating-point format.
        bits = 2 ** (8 * dtype.itemsize - 1) - 1 if kind.is_floating() else _UNDEFINED_INTEGER
        value = np.array(bits).astype(f"u{dtype.itemsize}").view(dtype)
        return TensorHandle(np.full(like.data.shape, value), kind)

    def rounded_to_bfloat16(self) -> None:
        if (line := _line()) and line not in self._bfloat16:
            self._bfloat16.append(line)


class Builder(Arithmetic):
    """The interpreter's operations. Outside a check, nothing watches them."""

    inspection: ClassVar[Inspection | None] = None

    def create_masked_load(
        self, pointers: TensorHandle, mask: Any, other: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if self.inspection:
            lanes = self._observe("load", pointers, mask)
            if other is None and not lanes.all():
                other = self.inspection.undefined_lanes(pointers)
        return super().create_masked_load(pointers, mask, other, *args, **kwargs)

    def create_masked_store(self, pointers: TensorHandle, value: Any, mask: Any, *rest: Any) -> Any:
        self._observe("store", pointers, mask)
        return super().create_masked_store(pointers, value, mask, *rest)

    def create_atomic_rmw(
        self, operation: Any, pointers: TensorHandle, value: Any, mask: Any, *rest: Any
    ) -> Any:
        self._observe("store", pointers, mask)
        if value.dtype.is_bf16():
            raise NotImplementedError("atomic operations on BF16")
        return super().create_atomic_rmw(operation, pointers, value, mask, *rest)

    def create_int_to_ptr(self, *operands: Any) -> Any:
        if self.inspection:
            self.inspection.accesses.addresses_are_data = True
        return super().create_int_to_ptr(*operands)

    def cast_impl(self, src: TensorHandle, dst_type: Any) -> TensorHandle:
        if self.inspection and dst_type.scalar.is_bf16():
            self.inspection.rounded_to_bfloat16()
        return super().cast_impl(src, dst_type)

    def _observe(self, verb: str, pointers: TensorHandle, mask: Any) -> NDArray[np.bool_]:
        lanes = np.asarray(getattr(mask, "data", mask), bool)
        if self.inspection:
            self.inspection.accesses.observe(verb, pointers.data[lanes])
        return lanes


def _line() -> str:
    """The learner's innermost line that is running, as a message quotes it."""
    return "".join(tracebacks.point_at(job.places(), job.labels)[-1:])
