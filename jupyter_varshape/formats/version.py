"""Which saving of a model was read. The weights are read later than the graph, and must be of the same."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import file_digest

from jupyter_varshape.errors import ModelError
from jupyter_varshape.paths import AnyPath

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


@dataclass
class Version:
    """Digests, which hold for a copy of the files too."""

    file: AnyPath  # that has the graph
    graph: str
    weights: str | None = None  # unknown until they are first read, so that missing ones can be supplied

    def is_on_disk(self) -> bool:
        return digest_of([self.file]) == self.graph and self.weights in (None, self._weights_on_disk())

    def with_weights(self) -> Version:
        return replace(self, weights=self.weights or self._weights_on_disk())

    @contextmanager
    def reading_weights(self) -> Iterator[None]:
        """Another saving, before the block or during it, is an error."""
        version = self.with_weights()
        try:
            yield
        finally:
            if not version.is_on_disk():
                raise ModelError(
                    f"The files in {self.file.parent} have changed since the model was read from them. "
                    "model.reload() reads what is there now."
                ) from None
        self.weights = version.weights

    def _weights_on_disk(self) -> str:
        if self.file.name not in SAVED_MODEL_FILES:
            return self.graph
        # The index has a checksum of each variable, which TensorFlow checks as it reads.
        folder = self.file.parent
        assets = [each.name for each in (folder / "assets").iterdir()] if (folder / "assets").is_dir() else []
        names = ["variables/variables.index", *(f"assets/{name}" for name in sorted(assets))]
        return digest_of(folder / name for name in names)


def digest_of(files: Iterable[AnyPath]) -> str:
    """Of those that can be read. What is wrong with the others is for their readers to say."""
    digests = []
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            digests.append(file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]
    return ",".join(digests) or "nothing"
