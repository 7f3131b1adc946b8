"""Has a notebook show results as pictures. What draws them is imported when the first is shown."""

from typing import Any

from IPython.core.getipython import get_ipython


def show_results_as_pictures() -> None:
    if not hasattr(shell := get_ipython(), "kernel"):
        return
    for module, name in [
        ("pipeline.results", "Result"),
        ("pipeline.results", "Outputs"),
        ("pipeline.running.run", "Run"),
        ("ui.running", "Results"),
    ]:
        shell.display_formatter.mimebundle_formatter.for_type_by_name(
            f"jupyter_varshape.{module}", name, _bundle
        )


def _bundle(shown: Any) -> dict[str, str]:
    from jupyter_varshape.ui.pictures.gallery import document_of

    document = document_of(shown)
    return {"text/plain": repr(document), "text/html": document._repr_html_()}
