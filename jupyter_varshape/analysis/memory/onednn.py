"""Whether TensorFlow uses oneDNN, or will once it is imported."""

import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

_SETTINGS = {"0": False, "false": False, "1": True, "true": True}
# The instructions for which it is on by default, and the part number of ARM's Neoverse V1.
_FAVOURED = re.compile(r"\b(avx512_vnni|avx512_bf16|avx_vnni|amx_tile|amx_int8|amx_bf16|0xd40)\b")


def onednn_is_on() -> bool:
    if "tensorflow" in sys.modules:
        from jupyter_varshape.bridge.private import uses_onednn

        return uses_onednn()
    setting = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower()
    return platform.system() != "Darwin" and _SETTINGS.get(setting, _is_default())


@cache
def _is_default() -> bool:
    if platform.system() == "Linux":
        return bool(_FAVOURED.search(Path("/proc/cpuinfo").read_text()))
    return platform.machine() == "AMD64"
