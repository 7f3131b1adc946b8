"""Every error that the package raises on purpose. Each message names a cause and a mend."""


class VarshapeError(Exception):
    """The base of the family."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, which would only bury the message.
        return [f"{type(self).__name__}: {self}"]


class SpecError(VarshapeError, ValueError):
    """The shape declaration is malformed, or does not fit the model."""


class ModelError(VarshapeError):
    """The model cannot be read, reshaped, run or exported."""


class ShapeError(VarshapeError, ValueError):
    """The model does not accept this size."""


class InputError(VarshapeError, ValueError):
    """Data or an argument is not what the call needs."""
