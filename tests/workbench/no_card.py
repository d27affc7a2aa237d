"""Imported by a file under test, this stands in for the GPU that the workbench believes it has.

Kernels run in the interpreter. A graph is a list of calls, each of which adds to a made-up clock.
"""

import contextlib
import types

import torch

from cutecamp.workbench.tasks import loading
from cutecamp.worker import job
from cutecamp.worker.tasks import timer, triton_entry

clock = types.SimpleNamespace(milliseconds=0.0, recording=False)


def spend(milliseconds):
    clock.milliseconds += milliseconds


class Event:
    def __init__(self, enable_timing):
        pass

    def record(self):
        self.time = clock.milliseconds

    def elapsed_time(self, end):
        return end.time - self.time


def capture(function, sets):
    def replay():
        for arguments in sets:
            function(*arguments)

    clock.recording = True
    try:
        replay()
    except AssertionError:  # As `torch.cuda.graph` does on leaving.
        raise RuntimeError("operation failed due to a previous error during capture")  # noqa: B904
    clock.recording = False
    if getattr(job.answer, "ON_ANOTHER_STREAM", False):
        return types.SimpleNamespace(replay=lambda: spend(10))
    return types.SimpleNamespace(replay=replay)


loading.device = "cpu"
triton_entry.interpret_every_launch()
timer._capture, torch.cuda.Event = capture, Event
torch.cuda.synchronize = lambda: None
torch.cuda.current_device = lambda: 0
torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(L2_cache_size=1)
torch.cuda.profiler.profile = contextlib.nullcontext
