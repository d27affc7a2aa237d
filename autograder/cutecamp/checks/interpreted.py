"""What Triton's interpreter found besides the outputs: results that are right only by luck."""

from collections.abc import Callable
from typing import Any

from cutecamp.checks.compare import Mismatch
from cutecamp.errors import Failure, NotMeasured

Reply = dict[str, Any]


def examine(run: Callable[..., Reply], compare: Callable[[Any], None]) -> Reply:
    """Call `run`, and return the reply whose `runs` are to be judged. `compare` judges them.

    The interpreter gives NaN for the masked-off lanes of a load that has no `other`. If that spoils
    the result, `run(zeroed=lines)` shows whether those loads are all that is wrong.
    """

    def mismatch(reply: Reply) -> Mismatch | None:
        try:
            compare(reply.get("runs"))
        except Mismatch as found:
            return found
        return None

    reply = run()
    if not any(reply.get(finding) for finding in ("undefined", "overrun", "bfloat16")):
        return reply
    wrong = mismatch(reply)
    if wrong and (loads := reply["undefined"]):
        spoiled, reply = wrong, run(zeroed=loads)
        if not (wrong := mismatch(reply)):
            guilty = [x for x in loads if mismatch(run(zeroed=[y for y in loads if y != x]))]
            raise Failure("\n".join([_UNDEFINED, *(guilty or loads), _GIVE_OTHER]), spoiled.picture)
    if wrong and wrong.close and reply["bfloat16"]:
        # A GPU may fuse two BF16 operations and round once, so a near miss here proves nothing.
        lines = [str(wrong).partition("\n")[0], _BFLOAT16, *reply["bfloat16"], _KEEP_PRECISION]
        raise NotMeasured("\n".join(lines))
    if not wrong and reply["overrun"]:
        raise Failure(f"The result is right, but only by luck. {reply['overrun']}")
    return reply


_UNDEFINED = (
    "Undefined values reach the output. A masked load with no `other` may give anything in its "
    "masked-off lanes, and the result is right only if that happens to be 0:"
)
_GIVE_OTHER = 'Give the load `other=0.0`, or `padding_option="zero"` if it takes a block pointer.'
_BFLOAT16 = "Likely cause: rounding to BF16, which keeps 8 bits of a value where FP16 keeps 11:"
_KEEP_PRECISION = (
    "Remove the conversion to `tl.bfloat16`: keep the inputs in their own type, and sum in FP32. "
    "Triton's interpreter only imitates BF16, so this narrow miss is left for a GPU to judge."
)
