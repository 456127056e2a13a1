"""LM-Polygraph's estimators, from a folder of their own."""

import importlib
import subprocess
import sys
from functools import cache
from types import ModuleType
from typing import Any

from platformdirs import user_cache_path

_VERSION = "0.7.0"
_FOLDER = user_cache_path("featuregap") / f"lm-polygraph-{_VERSION}"


@cache
def estimators(module: str) -> Any:
    """Return a module of LM-Polygraph's estimators, and install it on first use.

    They are plain NumPy, but their packages' `__init__` files import some thirty libraries for other work. So it is
    installed without those, and empty packages stand in for the three files.
    """
    if not _FOLDER.exists():
        install = ["install", "--quiet", "--no-deps", "--target", str(_FOLDER), f"lm-polygraph=={_VERSION}"]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    for name in ("lm_polygraph", "lm_polygraph.estimators", "lm_polygraph.utils"):
        package = sys.modules.setdefault(name, ModuleType(name))
        package.__path__ = [str(_FOLDER.joinpath(*name.split(".")))]
    return importlib.import_module(f"lm_polygraph.estimators.{module}")
