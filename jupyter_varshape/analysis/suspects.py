"""Accidents that only the whole graph shows: a batch that folds, a pool that stops being global."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.facts import Pool, Requirement
from jupyter_varshape.rules.maps import Picked
from jupyter_varshape.symbolic.conditions import Truth, all_of, any_of, at_least, equal, equal_products
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, origins
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import symbols_of


def batch_of(declared: Declaration) -> Dim | None:
    batches = (
        each.shape[each.roles.index("N")]
        for each in declared.inputs.values()
        if each.shape and "N" in each.roles
    )
    return next(batches, None)


def folds(
    walk: Walk, declared: Declaration, region: Region, exempt: Collection[str]
) -> Iterator[Requirement]:
    """An output that has one row per sample at some sizes must have it at all. `exempt` ones are declared."""
    batch = batch_of(declared)
    if batch is None:
        return

    @cache
    def can_hold(truth: Truth) -> bool:
        return not region.fix(_single(declared)).where(_for_one(truth, declared)).proven_empty()

    for node, axis, size in walk.facts.folds:
        if not isinstance(size, Expr) or (batch not in size.symbols if isinstance(batch, Expr) else axis):
            continue
        affected = None
        for key, ref in walk.graph.outputs.items():
            shape = walk[ref].shape or ()
            rows = next((each for each in shape if batch in symbols_of(each)), shape[0] if shape else batch)
            if key in exempt or rows == batch or origins(rows) != {"axis"}:
                continue
            affected = affected or walk.graph.downstream([node.name])
            one_each = _one_row_each(rows, batch)
            if ref[0] in affected and can_hold(one_each):
                reason = "it makes {0} rows of {2} from a batch of {1}"
                yield Requirement(
                    one_each, "suspect", node, reason, (rows, batch, key), "fold", derails=False
                )


def lasting_folds_first(
    broken: Sequence[Requirement], numeric: Walk, sizes: Mapping[Expr, int]
) -> list[Requirement]:
    """A fold is not to blame if the batch comes out of it whole, there or later, as from windows."""

    def has_the_batch(fold: Requirement) -> bool:
        made = numeric.tensors.get(fold.node.name) if fold.node else None
        return bool(made and (made[0].shape or ())[:1] == (substitute(fold.values[1], sizes),))

    folds = [at for at, each in enumerate(broken) if each.cause == "fold"]
    last = max((at for at in folds if has_the_batch(broken[at])), default=-1)
    undone = [at for at in folds if at <= last < folds[-1]]
    return [each for at, each in enumerate(broken) if at not in undone] + [broken[at] for at in undone]


def _single(declared: Declaration) -> dict[Expr, int]:
    return dict.fromkeys(declared.batch, 1)


def _for_one(truth: Truth, declared: Declaration) -> Truth:
    return substitute(truth, _single(declared))  # type: ignore[no-any-return]


def _one_row_each(rows: Dim, batch: Dim) -> Truth:
    if isinstance(rows, Expr) and rows.op == "div":  # the Reshape has required that it divides evenly
        return equal_products([rows.args[0]], [rows.args[1], batch])
    return equal_products([rows], [batch])


def global_pools(walk: Walk, declared: Declaration, region: Region) -> list[str]:
    """The pools after which the model needs, or takes for granted, a map of 1 x 1."""
    region = region.fix(_single(declared))
    if region.impossible or not (pools := [pool for pool in walk.facts.pools if _follows_from_axes(pool)]):
        return []
    ones = {pool.node.name for pool in pools if _stays_one(pool, region)}
    readers = walk.graph.consumers()
    ones |= {pool.node.name for pool in pools if _is_picked_from(pool, walk, readers[pool.node.name])}
    return [pool.node.name for pool in pools if pool.node.name in ones]


def _follows_from_axes(pool: Pool) -> bool:
    return set().union(*map(origins, pool.before)) == {"axis"}


def _stays_one(pool: Pool, region: Region) -> bool:
    for size in pool.after:
        axes = symbols_of(size)
        if any(region.tied_to(axis) == [axis] and region.alone(axis).endless for axis in axes):
            return False
    larger = (region.where(at_least(size, 2)) for size in pool.after)
    return all(each.proven_empty() for each in larger) and not region.proven_empty()


def _is_picked_from(pool: Pool, walk: Walk, readers: Sequence[Node]) -> bool:
    """As in pooled[:, 0, 0, :]."""

    def picks(reader: Node) -> int:
        return sum(isinstance(along, Picked) for each in walk.stated_by(reader)[:1] for along in each.maps)

    return bool(readers) and all(picks(reader) >= len(pool.after) for reader in readers)


def covering(walk: Walk, names: Collection[str]) -> Iterator[Requirement]:
    reason = "its window of {1} stands in for global pooling, and covers only part of a {noun} of {0}"
    for pool in walk.facts.pools:
        if pool.node.name in names:
            for size, window in zip(pool.before, pool.window, strict=True):
                if isinstance(size, Expr):
                    covers = at_least(window, size)
                    yield Requirement(
                        covers, "suspect", pool.node, reason, (size, window), "pool", derails=False
                    )


def sparing_saved_size(requirement: Requirement, saved: Mapping[Expr, int]) -> Requirement:
    """The size that a model was saved at is never suspect."""
    condition = requirement.condition
    if requirement.kind != "suspect" or substitute(condition, saved) is not False:
        return requirement
    at_saved = all_of(equal(axis, saved[axis]) for axis in symbols_of(condition) & saved.keys())
    return replace(requirement, condition=any_of([condition, at_saved]))
