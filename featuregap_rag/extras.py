"""Says how to install an extra. This package is on no index, so the advice names the extra's own packages."""

from importlib.metadata import requires
from importlib.util import find_spec


def install_command(extra: str) -> str:
    """Return the pip command that installs the extra's packages."""
    packages = []
    for requirement in requires("featuregap-rag") or ():  # such as: ray[data]>=2; extra == "ray"
        package, _, marker = requirement.partition(";")
        if f'"{extra}"' in marker:
            packages.append(f'"{package.strip()}"')
    return "pip install " + " ".join(packages)


def require(extra: str, *modules: str) -> None:
    """Raise an ImportError that says what to install, if one of the extra's modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise ImportError(f"{module}, of the extra [{extra}], is not installed; run: {install_command(extra)}")
