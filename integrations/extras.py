"""Names the extra to install when a framework is missing."""

from importlib.util import find_spec


def require(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise ImportError(f"{missing[0]} is not installed; run: pip install 'featuregap-rag[{extra}]'")
