"""Writes docs/ops.md from the registered rules: python tests/rules/ops_page.py"""

import sys
import textwrap
from collections import defaultdict
from pathlib import Path

from jupyter_varshape.analysis.switches import Switches
from jupyter_varshape.rules import branches
from jupyter_varshape.rules.registry import RULES

PAGE = Path(__file__).resolve().parents[2] / "docs" / "ops.md"
HEAD = """# Supported ops

<!-- Generated from the rules by `python tests/rules/ops_page.py`. Do not edit. -->

These {count} ops have a shape rule. Calls of functions, compiled ones too, are inlined before the rules run.

Any other op makes the verdict `unknown`, and is named in it. Analysis goes on past it, and at a given size
TensorFlow's own shape function is asked, which can turn `unknown` into `fails`. To get exact answers,
[write a rule](rules.md).
"""


def page():
    modules = dict.fromkeys(Switches.OPS, branches.__name__) | {
        op: rule.__module__ for op, rule in RULES.items()
    }
    families = defaultdict(list)
    for op, module in sorted(modules.items()):
        families[module].append(f"`{op}`")
    sections = [HEAD.format(count=len(modules))]
    for module, ops in sorted(families.items()):
        title = module.rpartition(".")[2].replace("_", " ").capitalize()
        listed = textwrap.fill(", ".join(ops), 110)
        sections.append(f"## {title}\n\n{sys.modules[module].__doc__}\n\n{listed}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
