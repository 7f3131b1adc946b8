"""assets.extra: the files beside a SavedModel that TensorFlow itself neither reads nor saves again."""

from pathlib import Path

from jupyter_varshape.paths import AnyPath, copy_file, files_below

EXTRA_ASSETS = "assets.extra"
WARM_UP_FILE = "tf_serving_warmup_requests"


def copy_extra_assets(model: AnyPath | None, export: Path) -> list[str]:
    """Gives a sentence for each file that is left out. What the export has already stays."""
    if model is None or not (folder := model / EXTRA_ASSETS).is_dir():
        return []
    left_out = []
    for name in files_below(folder):
        if (target := export / EXTRA_ASSETS / name).exists():
            continue
        if name == WARM_UP_FILE:
            cause = "its requests were made for the source's signature. Pass warm_up= for new ones"
        elif not ((folder / name).is_file() and _belongs_to(folder / name, model)):
            cause = "it is a link, and not to a file of the model. Copy it yourself if it belongs there"
        else:
            copy_file(folder / name, target)
            continue
        left_out.append(f"The export leaves out {EXTRA_ASSETS}/{name}: {cause}.")
    return left_out


def _belongs_to(file: AnyPath, model: AnyPath) -> bool:
    """In a download cache all of a model's files are links, into one store."""
    homes = model.resolve(), (model / "saved_model.pb").resolve().parent
    return any(file.resolve().is_relative_to(str(home)) for home in homes)
