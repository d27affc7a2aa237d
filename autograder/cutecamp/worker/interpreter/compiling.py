"""Compiling for an H100 what the interpreter runs, since it accepts much that no GPU would.

The whole compiler takes seconds, nearly all of them in LLVM and `ptxas`, which seldom refuse. So
each launch goes as far as it has anything new to show, and a kernel goes all the way only once.
"""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import triton
from triton._C.libtriton import ir, nvidia, passes
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import ASTSource
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from cutecamp.worker import job
from cutecamp_tools.cards import CARDS
from cutecamp_tools.compilers import triton_internals

MAX_THREADS = 1024


class Launch:
    """One launch, as the compiler sees it."""

    def __init__(self, kernel: JITFunction, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        *_, self._target, self._backend, bind = kernel.device_caches[
            driver.active.get_current_device()
        ]
        bound, special, options = bind(*args, **kwargs)
        self._options, signature, constants, attributes = kernel._pack_args(
            self._backend, kwargs, bound, special, options
        )
        self._source = ASTSource(kernel, signature, constants, attributes)
        declared = [bound[parameter.name] for parameter in kernel.params if parameter.is_constexpr]
        self.configuration = kernel.fn, repr(declared), self._options.hash()
        """What decides the need for shared memory."""
        self.typing = *self.configuration, repr(signature)
        """What decides whether the kernel makes sense. An integer argument of 1 is a constant."""

    def translate(self) -> Any:
        """The front end: from Python to Triton's IR."""
        context, backend = ir.context(), self._backend
        ir.load_dialects(context)
        backend.load_dialects(context)
        functions = backend.get_codegen_implementation(self._options)
        return self._source.make_ir(
            self._target, self._options, functions, backend.get_module_map(), context
        )

    def shared_bytes(self, module: Any) -> int:
        """The middle of the compiler, up to where it places things in shared memory."""
        options, arch, context = self._options, self._target.arch, module.context
        module = self._backend.make_ttir(module, {}, options, arch)
        module = self._backend.make_ttgir(module, {}, options, arch)
        manager = ir.pass_manager(context)
        passes.ttgpuir.add_combine_tensor_select_and_if(manager)
        passes.ttgpuir.add_allocate_warp_groups(manager)
        passes.convert.add_scf_to_cf(manager)
        passes.gluon.add_inliner(manager)
        version = get_ptx_version_from_options(options, arch)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, arch, version)
        manager.run(module, "shared_bytes")
        return int(module.get_int_attr("ttg.shared"))

    def require_room(self, module: Any) -> None:
        if (threads := 32 * self._options.num_warps) > MAX_THREADS:
            raise OutOfResources(threads, MAX_THREADS, "threads")
        if (need := self.shared_bytes(module)) > (limit := CARDS["H100"]["shared_per_block"]):
            raise OutOfResources(need, limit, "shared memory")

    def assemble(self) -> None:
        with redirect_stdout(io.StringIO()):  # On an error, Triton prints all of the PTX.
            triton.compile(self._source, self._target, vars(self._options))


@dataclass
class Compiler:
    """Remembers what has compiled, over all the cases of a check."""

    _done: set[Any] = field(default_factory=set)
    _unassembled: dict[Any, Launch] = field(default_factory=dict)
    _tuned: dict[Autotuner, tuple[Sequence[Any], dict[str, Any]]] = field(default_factory=dict)

    def accept(self, kernel: JITFunction, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Raise what a launch on a GPU would."""
        launch = Launch(kernel, args, kwargs)
        if launch.typing in self._done:
            return
        with job.compiling():
            module = launch.translate()
            if launch.configuration not in self._done:
                launch.require_room(module)
        self._done |= {launch.typing, launch.configuration}
        self._unassembled.setdefault(kernel.fn, launch)

    def note_tuning(self, tuner: Autotuner, kwargs: dict[str, Any]) -> None:
        self._tuned.setdefault(tuner, (list(tuner.nargs.values()), dict(kwargs)))

    def assemble(self) -> None:
        with job.compiling():
            while self._unassembled:
                self._unassembled.popitem()[1].assemble()

    def finish(self) -> None:
        """Assemble each kernel, and translate the configurations that `autotune` would also try."""

        def translate(
            kernel: JITFunction, *args: Any, grid: Any, warmup: bool, **rest: Any
        ) -> None:
            with suppress(CompileTimeAssertionFailure):  # `autotune` passes over these.
                Launch(kernel, args, rest).translate()

        self.assemble()
        with job.compiling(), mock.patch.object(JITFunction, "run", translate):
            for tuner, (args, kwargs) in self._tuned.items():
                triton_internals.run_every_configuration(tuner, args, kwargs)
