"""What a model was loaded from, and how: enough to load it again, in this process or another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from jupyter_varshape.analysis.declaration import declare
from jupyter_varshape.analysis.garbage_collector import collector_paused
from jupyter_varshape.errors import InputError, ModelError, SpecError, not_among
from jupyter_varshape.formats.evidence import Evidence
from jupyter_varshape.formats.reading import is_path, read
from jupyter_varshape.formats.source import Source
from jupyter_varshape.formats.version import Version
from jupyter_varshape.paths import locate
from jupyter_varshape.rewrite.rewriting import Rewriting
from jupyter_varshape.runtime.devices import spare_the_gpus
from jupyter_varshape.runtime.resolver import CACHE_SIZE
from jupyter_varshape.spec.parser import parse


@dataclass(frozen=True, eq=False)
class Recipe:
    source: Any
    spec: str = ""
    signature: str | None = None
    tags: str | Sequence[str] = ()
    outputs: str | Sequence[str] = ()
    model_layout: str | None = None
    policy: str = "auto"
    device: str | None = None
    jit: bool = False
    cache_size: int = CACHE_SIZE
    taps: tuple[tuple[str, ...], ...] = ()
    version: Version | None = None  # that the files must have
    dtypes: tuple[tuple[str, str], ...] = ()  # by input, for a function that declares none

    @property
    def _reading(self) -> tuple[Any, ...]:
        return self.spec, self.signature, _listed(self.tags), _listed(self.outputs), self.dtypes

    @property
    def running(self) -> tuple[str, str | None, bool, int]:
        return self.policy, self.device, self.jit, self.cache_size

    @collector_paused()
    def prepare(self, earlier: tuple[Recipe, Source, Rewriting] | None) -> tuple[Source, Rewriting]:
        """What an `earlier` recipe for the same model came to is used again where it still holds."""
        if not isinstance(self.spec, str):
            raise SpecError(f'The spec is {self.spec!r}. Give it as text, such as "(N, H?, W?, 3)".')
        spec = parse(self.spec)
        spare_the_gpus(self.device)
        if earlier and earlier[0]._reading == self._reading:
            recipe, source, rewriting = earlier
            if (recipe.model_layout, recipe.taps) == (self.model_layout, self.taps):
                return source, rewriting
            if (recipe.model_layout, recipe.taps) == (self.model_layout, self.taps[:-1]):
                return source, rewriting.tapped(self.taps[-1])
        else:
            shapes = {
                line.name: tuple(axis.size if isinstance(axis.size, int) else None for axis in line.axes)
                for line in spec.inputs
                if line.rest_at is None
            }
            source = read(
                self.source, self.signature, _listed(self.tags), _listed(self.outputs), shapes, self.dtypes
            )
            if self.version and not self.version.is_on_disk():
                raise ModelError(
                    f"The files of {source.path} have changed since this model was pickled. "
                    "vs.load reads what is there now."
                )
            source = replace(source, version=self.version or source.version)
        declared = declare(source.graph, spec, self.model_layout)
        evidence = Evidence(source, self.signature, _listed(self.outputs))
        return source, Rewriting(source.graph, declared, evidence, self.taps)

    def anchored(self) -> Recipe:
        """A path stays valid when the working folder changes."""
        return replace(self, source=locate(self.source), version=None) if is_path(self.source) else self

    def pinned(self, source: Source) -> Recipe:
        """For these very files."""
        version = source.version
        return replace(self, source=version.file, version=version.with_weights()) if version else self

    def typed(self, dtypes: tuple[tuple[str, str], ...]) -> Recipe:
        return replace(self, dtypes=dtypes)

    def tapped(self, layers: tuple[str, ...]) -> Recipe:
        return replace(self, taps=(*self.taps, layers))

    def changed(self, spec: str | None, options: Mapping[str, Any]) -> Recipe:
        known = [
            field.name
            for field in fields(self)
            if field.name not in ("source", "spec", "taps", "version", "dtypes")
        ]
        for name in options.keys() - known:
            raise InputError(not_among("option", name, known))
        return replace(self, spec=self.spec if spec is None else spec, **options)


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return (
        [name.strip() for name in names.split(",") if name.strip()]
        if isinstance(names, str)
        else [*(names or ())]
    )
