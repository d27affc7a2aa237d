"""Each day's written question. The solutions are public; a learner's own measurements are not."""

import nbformat
from nbformat import NotebookNode

from cutecamp.notebook import marking

POINTS = 5
_QUESTIONS = {
    0: "Pick two configurations of your Triton matmul. Report the registers and shared memory of "
    "each and, if you have a GPU, its speed. Which limit from lesson 0.1 explains the difference?",
    1: "Give your transpose a shared-memory layout of your own devising. Report its bank conflicts "
    "beside the plain layout's and, if you have a GPU, both speeds. Why do the counts come out so?",
    2: "Change the tile or the stages of one of your GEMMs. Report the registers and shared memory "
    "before and after and, if you have a GPU, the speeds. What is the kernel waiting for?",
    3: "Compare two of your epilogues: the store instructions in their compiled code and, if you "
    "have a GPU, their times at two values of K. At what K does the choice stop mattering?",
    4: "Fuse a tree of your own into the GEMM. Report the bytes that fusing saves and the "
    "registers that it costs and, if you have a GPU, its time beside PyTorch's. Do they agree?",
    5: "Break your pipeline in a way that the lab did not, and report the checker's shortest "
    "failing schedule. Would the GPU show this fault on every run? If you have one, add your stage "
    "sweep.",
    6: "Choose a shape on which your persistent GEMM leaves SMs idle. Report the waves, the gain "
    "that you predict for Stream-K and, if you have a GPU, the gain that you measure.",
    7: "Take one of your capstone kernels to a shape that its lab did not time. Count the "
    "operations and the bytes there, say which unit should set the pace and, if you have a GPU, "
    "report its time beside the library's. What would you change for that shape, and why?",
    8: "Pick a model and a batch size other than the lessons'. From its bytes and operations, "
    "predict which of today's kernels saves the most in a training step, and which in decoding. "
    "Report the loss curve of your tiny Llama beside PyTorch's and, if you have a GPU, a layer's "
    "time before and after. Where was your prediction furthest off, or least certain, and why?",
}
_GENERAL = "Change one thing in one of today's kernels. Report what you predicted and measured."


def name(day: int) -> str:
    return f"{day}.9-your-measurements.ipynb"


def notebook(day: int) -> NotebookNode:
    text = (
        f"# Day {day}: your measurements\n\n{_QUESTIONS.get(day, _GENERAL)}\n\n"
        f"Name your machine, and write about 150 words in the cell below. It is read by your "
        f"instructor and is worth {POINTS} points."
    )
    reply = nbformat.v4.new_markdown_cell("Real numbers, and an explanation that fits them.")
    marking.give_role(reply, f"day{day}-measurements", solution=True, points=POINTS)
    kernel = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
    made: NotebookNode = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell(text, id="question"), reply],
        metadata={"kernelspec": kernel},
    )
    return made
