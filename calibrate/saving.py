"""Writes files so that a failed run, or a full disk, leaves the earlier ones as they were."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.store import INFO_FILE, TENSOR_FILE


def check_writable(path: Path, is_folder: bool) -> None:
    """Called before the model's work, which takes far longer than this."""
    if path.exists() and path.is_dir() != is_folder:
        raise FeatureGapError(f"cannot write {path}: it is a {'file' if is_folder else 'folder'}")
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK) or not (nearest == path.absolute() or nearest.is_dir()):
        raise FeatureGapError(f"cannot write {path}: {nearest} is not a folder that you may write to")


def check_probe_folder(folder: Path) -> None:
    check_writable(folder, is_folder=True)
    names = {each.name for each in folder.glob("[!.]*")}
    if names and names.isdisjoint({INFO_FILE, TENSOR_FILE}):
        raise FeatureGapError(f"{folder} holds other files and no probe; choose a new or empty folder")


def check_outputs(out: str | os.PathLike[str] | None, report: str | os.PathLike[str] | None) -> None:
    if out is not None:
        check_probe_folder(Path(out))
    if report is not None:
        if out is None:
            raise FeatureGapError("`report` is written together with the probe; pass `out` too")
        check_writable(Path(report), is_folder=False)


def write_together(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all of them are on the disk."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with staged[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise FeatureGapError(f"cannot write {path}: {error.strerror}") from error
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()
