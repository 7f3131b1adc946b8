"""Which rule serves which op."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from jupyter_varshape.errors import InputError
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.rules.user_rules import in_sizes

Result: TypeAlias = Shape | Tensor | Sequence[Shape | Tensor]
Rule: TypeAlias = Callable[[Op], Result]
AnyRule = TypeVar("AnyRule", bound=Rule)

RULES: dict[str, Rule] = {}


def shape_rule(*ops: str) -> Callable[[AnyRule], AnyRule]:
    """Registers a function from an `Op` to its output's shape, or to a list of them.

    Names may be given in one string, with spaces between. The rule serves models that are loaded afterwards.
    """
    if not ops or not all(isinstance(name, str) for name in ops):
        raise InputError('shape_rule takes the names of ops, as in @vs.shape_rule("MyCustomOp").')

    def register(rule: AnyRule) -> AnyRule:
        serving = rule if getattr(rule, "__module__", "").startswith("jupyter_varshape.") else in_sizes(rule)
        RULES.update(dict.fromkeys(" ".join(ops).split(), serving))
        return rule

    return register
