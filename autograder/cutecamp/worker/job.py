"""The worker process: holds one answer, and runs the tasks that the grader names."""

import ast
import ctypes
import faulthandler
import io
import os
import pkgutil
import resource
import signal
import socket
import sys
import threading
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from cutecamp.errors import Failure, NotMeasured
from cutecamp.worker import displays, tracebacks, vitals, wire
from cutecamp.worker.diagnosis import names

MEMORY_LIMIT = 8 * 2**30
SHOW_STACK = signal.SIGUSR1
_COMPILERS = (
    ("cutlass.base_dsl.compiler", "CompileCallable", "__call__"),
    ("triton.runtime.jit", "JITFunction", "_do_compile"),
)

answer = types.ModuleType("answer")
"""The namespace of the learner's code."""
labels: dict[str, str] = {}
"""What to call each of the learner's files, by path."""
stand_in: types.ModuleType | None = None
"""Where launchers get CPU tensors, `cutecamp.worker.interpreter.stand_in`."""

_channel: io.BufferedRWPair | None = None
_folder = Path()
_compiling = 0
_off_gpu = False


def main(channel: int, output: int, stack: int) -> NoReturn:
    global _channel, _folder
    try:
        _folder = Path.cwd()
        os.dup2(output, 1)
        os.dup2(output, 2)
        sys.stdout = sys.stderr = io.TextIOWrapper(
            io.FileIO(1, "w"), "utf-8", "replace", write_through=True
        )
        # RLIMIT_AS would break CUDA, which reserves far more address space than it uses.
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        limit = MEMORY_LIMIT if hard == resource.RLIM_INFINITY else min(MEMORY_LIMIT, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Not an error in the answer's code.
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(SHOW_STACK, stack, all_threads=False)
        _channel = socket.socket(fileno=channel).makefile("rwb")
        while request := _receive():
            _serve(*request)
    finally:
        os._exit(0)


def start(on_gpu: bool) -> str:
    """Returns the folder that this process works in."""
    if not on_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ["CUTE_DSL_ARCH"] = "sm_90a"
        if dsl := sys.modules.get("cutlass.cutlass_dsl"):  # It read the environment on import.
            dsl.CuTeDSL._get_dsl().envar.arch = "sm_90a"
    compile_off_gpu()
    sys.modules[answer.__name__] = answer
    vars(answer)["display"] = display
    return str(Path.cwd())


def display(*values: Any) -> None:
    """The worker's stand-in for IPython's `display`."""
    for value in values:
        if hasattr(value, "savefig"):
            value.savefig(image := io.BytesIO(), format="png")
            print(displays.MARK, end="")
            _send(wire.encode({"image": np.frombuffer(image.getvalue(), np.uint8)}))
        elif value is not None:
            print(value)


def load(files: dict[str, tuple[str, str]], defines: tuple[str, ...], interactive: bool) -> None:
    """Run each (label, text) in `answer`. Both compilers read a kernel back from its file."""
    for path, (label, text) in files.items():
        labels[path] = label
        answer.__file__ = path
        Path(path).write_text(text, encoding="utf-8", errors="replace")
        tree = ast.parse(Path(path).read_bytes(), path)
        for note in names.deprecations(tree, label) if defines else ():
            print(note)
        # A lesson's cells ask whether there is a GPU in order to do without one.
        if stand_in and (defines or (interactive and label == "your answer")):
            tree = stand_in.adapt(tree)
        if interactive and path == list(files)[-1]:
            tree = displays.showing_last_value(tree)
        exec(compile(tree, path, "exec", dont_inherit=True), vars(answer))
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()  # A kernel's errors and prints arrive only then.
    for name in defines:
        if not callable(getattr(answer, name, None)):
            raise Failure(
                f"The answer does not define a function `{name}`. It is missing or misspelled: "
                "the grader looks for exactly that name."
            )


def places() -> list[tuple[str, int]]:
    """The path and line of each frame that is running now, outermost first."""
    frames = traceback.walk_stack(sys._getframe())
    return [(frame.f_code.co_filename, line) for frame, line in frames][::-1]


@contextmanager
def compiling() -> Iterator[None]:
    """Time spent in here counts against the compiler's deadline, not the answer's."""
    global _compiling
    _compiling += 1
    _send(wire.encode({"compiling": True}))
    try:
        yield
    finally:
        _compiling -= 1
        _send(wire.encode({"compiling": _compiling > 0}))


@contextmanager
def off_gpu() -> Iterator[None]:
    """Others may take the GPU meanwhile. Leaving waits until it is this worker's turn again."""
    global _off_gpu
    if _off_gpu or threading.current_thread() is not threading.main_thread():
        yield
        return
    _off_gpu = True
    _send(wire.encode({"needs_gpu": False}))
    try:
        yield
    finally:
        _off_gpu = False
        _send(wire.encode({"needs_gpu": True}))
        _receive()


def compile_off_gpu() -> None:
    """Compiling takes far longer than timing, and must not keep a shared GPU from others."""
    for module, owner, method in _COMPILERS:
        if module in sys.modules:
            compiler = getattr(sys.modules[module], owner)
            setattr(compiler, method, off_gpu()(getattr(compiler, method)))


def _serve(task: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    try:
        reply = wire.encode({"value": pkgutil.resolve_name(task)(*arguments, **keywords)})
    except NotMeasured as reason:
        reply = wire.encode({"not_measured": str(reason)})
    except BaseException as error:
        if fault := vitals.fault_behind(error, labels, _folder):
            reply = wire.encode({"fault": fault})
        else:
            kind = "not_measured" if stand_in and stand_in.falls_short(error) else "error"
            reply = wire.encode({kind: tracebacks.describe(error, labels)})
    ctypes.CDLL(None).fflush(None)  # What native code printed.
    _send(reply)


def _receive() -> Any:
    """None once the grader has hung up."""
    if _channel is None or not (header := _channel.read(wire.HEADER.size)):
        return None
    return wire.decode(bytearray(header) + _channel.read(wire.frame_size(header) - len(header)))


def _send(frame: bytes) -> None:
    if _channel is not None:
        _channel.write(frame)
        _channel.flush()
