"""Says how to install an extra. This package is on no index, so the advice names the extra's own packages."""

from importlib.metadata import requires
from importlib.util import find_spec


def install_command(extra: str) -> str:
    lines = (line.partition(";") for line in requires("featuregap-rag") or ())
    return "pip install " + " ".join(f'"{name.strip()}"' for name, _, marker in lines if f'"{extra}"' in marker)


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise ImportError(f"{missing[0]}, of the extra [{extra}], is not installed; run: {install_command(extra)}")
