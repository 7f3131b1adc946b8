"""TensorFlow's errors, which run to pages, as one short message with a mend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from jupyter_varshape.errors import ModelError, VarshapeError

_MISSING_OP = re.compile(r"Op type not registered '(\w+)'|No op named (\w+) in defined operations")
_NO_KERNEL = re.compile(r"No OpKernel was registered to support Op '(\w+)'|No registered '(\w+)' OpKernel")
_KERNEL_LIMIT = re.compile(r"implementations? .*support|supports exactly one of pooling")
_NODE = re.compile(r"\{\{node ([^}]+)\}\}")
_NOISE = re.compile(
    r"\{\{function_node [^}]*\}\}|\[\[.*?\]\]|\[Op:[^\]]*\]|\(\d+\) [A-Z_]+:|\d+ root error.*"
    r"|Graph execution error:|Detected at node .*|Node: '.*"
)
_CALL_SCOPE = re.compile(r"^((Stateful)?PartitionedCall(_\d+)?/)+")


def cause_of(error: Exception) -> str:
    """The first sentences that say something."""
    text = getattr(error, "message", None) or str(error)
    # A traced function's error opens with the stack at which its node was made.
    text = re.split(r"^ *File \".*\n", text, flags=re.MULTILINE)[-1]
    lines = (line.strip() for line in _NODE.sub(r"\1", _NOISE.sub("", text)).splitlines())
    return next(filter(None, lines), type(error).__name__)[:300].rstrip(". ")


def explained(error: Exception, doing: str, mend: str) -> ModelError:
    """`doing` completes "TensorFlow cannot ...". `mend` is for causes that have no better one."""
    text = str(error)
    if "XLA_" in text or "tf2xla" in text:
        mend = "XLA cannot compile every op. Load the model with jit=False."
    elif found := _MISSING_OP.search(text):
        return ModelError(
            f"The model uses the op {found[1] or found[2]}, which TensorFlow {tf.__version__} lacks. First "
            "import the package that defines it (such as tensorflow_text), or call tf.load_op_library."
        )
    elif found := _NO_KERNEL.search(text):
        return ModelError(
            f"TensorFlow has no kernel for the model's {found[1] or found[2]} on this machine's devices. "
            "Run it on the hardware that it was saved for, or choose another graph with --tags."
        )
    elif _KERNEL_LIMIT.search(cause_of(error)):
        mend = "That is a limit of the op's plain kernel. XLA has others: load the model with jit=True."
    elif isinstance(error, tf.errors.ResourceExhaustedError):
        mend = "Use a smaller size or batch, or another device."
    node = _NODE.search(text)
    place = f" at {_CALL_SCOPE.sub('', node[1])}" if node else ""
    return ModelError(f"TensorFlow cannot {doing}{place}: {cause_of(error)}. {mend}")


@contextmanager
def building() -> Iterator[None]:
    """Nothing has validated a graph before it is rewritten to run, so a damaged node may fail in any way."""
    try:
        yield
    except VarshapeError:
        raise
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        raise ModelError(
            f"The model's weights and constants do not fit in memory: {cause_of(error)}. "
            "Free some, or choose another device."
        ) from None
    except (tf.errors.OpError, LookupError, TypeError, ValueError) as error:
        mend = "The graph may be damaged: copy or save it again."
        raise explained(error, "build the model", mend) from error
