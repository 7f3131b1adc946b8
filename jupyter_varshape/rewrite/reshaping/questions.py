"""What the user has to say, gathered into one doubt for each layer."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from jupyter_varshape.errors import Answer, Doubt
from jupyter_varshape.rewrite.reshaping.original import AS

_MOST_TOLD = 3


class Question(NamedTuple):
    layer: str
    doubt: str
    kept: str
    effects: Mapping[str, str]  # of each reading by its name. A plain `adapt` takes the first.
    topic: Hashable  # by which it can be withdrawn


def doubts_of(questions: Iterable[Question]) -> list[Doubt]:
    by_layer: dict[str, list[Question]] = {}
    for question in questions:
        by_layer.setdefault(question.layer, []).append(question)
    return [_doubt(layer, asked) for layer, asked in by_layer.items()]


def _doubt(layer: str, asked: list[Question]) -> Doubt:
    def effect(name: str | None) -> str:
        return _told(each.effects.get(name or "") or next(iter(each.effects.values())) for each in asked)

    others = dict.fromkeys(name for each in asked for name in list(each.effects)[1:])
    answers = (
        Answer(f"keep {layer}", _told(each.kept for each in asked)),
        Answer(f"adapt {layer}", effect(None)),
        *(Answer(f"adapt {layer}{AS}{name}", effect(name)) for name in others),
    )
    return Doubt(layer, _told(each.doubt for each in asked), answers)


def _told(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    return "; ".join(distinct[:_MOST_TOLD] + ["and so on"] * (len(distinct) > _MOST_TOLD))
