"""Writes files so that nothing is lost: not by a failed run or a full disk, and not by replacing a user's file.

A text file that a command may write again is sealed with a checksum of itself. It is replaced only while that holds.
"""

import hashlib
import itertools
import json
import os
import re
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.log import OWNER_ONLY
from featuregap_rag.probe.store import COMPANION_FOLDER, INFO_FILE, TENSOR_FILE

_SEAL = re.compile(rb"featuregap-sha256:([0-9a-f]{64})")
_BLANK_SEAL = b"featuregap-sha256:" + b"0" * 64
_BY_UMASK = 0o666


def sealed(path: Path, content: bytes) -> bytes:
    """Return a JSON object, or an HTML or Markdown page, with its own checksum at the end. Other files get none."""
    if path.suffix == ".safetensors":  # `probe.json` has its checksum
        return content
    if path.name == INFO_FILE:
        blank = content.rstrip().removesuffix(b"}").rstrip() + b',\n "seal": "' + _BLANK_SEAL + b'"\n}\n'
    else:
        blank = content + b"\n<!-- " + _BLANK_SEAL + b" -->\n"
    before, _, after = blank.rpartition(_BLANK_SEAL)
    return before + b"featuregap-sha256:" + _checksum(before + after) + after


def is_replaceable(path: Path) -> bool:
    """Return whether the file is absent or empty, or just as a command wrote it."""
    if not path.exists():
        return True
    if not path.is_file():
        return False
    content = path.read_bytes()
    seals = list(_SEAL.finditer(content))
    if not seals:
        return not content
    seal = seals[-1]
    return seal[1] == _checksum(content[: seal.start()] + content[seal.end() :])


def free_path(path: Path) -> Path:
    """Return `path` if it may be replaced, or else the first such name with a number, as in `README-2.md`."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(filter(is_replaceable, itertools.chain([path], numbered)))


def check_writable(path: Path, is_folder: bool) -> None:
    """Raise unless `path` can be written. Call it before the model's work, which takes far longer."""
    if path.exists() and path.is_dir() != is_folder:
        raise FeatureGapError(f"cannot write {path}: it is a {'file' if is_folder else 'folder'}")
    nearest = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
    if not os.access(nearest, os.W_OK) or not (nearest == path.absolute() or nearest.is_dir()):
        raise FeatureGapError(f"cannot write {path}: {nearest} is not a folder that you may write to")


def check_page(path: Path) -> None:
    """Raise unless a report can be written to `path` with no loss."""
    check_writable(path, is_folder=False)
    if not is_replaceable(path):
        raise FeatureGapError(f"{path} exists, and is not a report just as featuregap wrote it; choose another name")


def check_probe_folder(folder: Path) -> None:
    """Raise unless a probe can be written to `folder` with no loss."""
    check_writable(folder, is_folder=True)
    names = {path.name for path in folder.glob("[!.]*")}
    if names and INFO_FILE not in names:
        raise FeatureGapError(f"{folder} holds other files and no probe; choose a new or empty folder")
    for part in (folder, folder / COMPANION_FOLDER):
        if (part / INFO_FILE).exists() and not _is_probe_as_written(part):
            raise FeatureGapError(f"the probe in {part} was edited, or is none; delete it, or choose another folder")


def check_outputs(out: str | os.PathLike[str] | None, report: str | os.PathLike[str] | None) -> None:
    """Raise unless a probe and its report can be written with no loss."""
    if out is not None:
        check_probe_folder(Path(out))
    if report is None:
        return
    if out is None:
        raise FeatureGapError("`report` is written together with the probe; pass `out` too")
    if Path(report).resolve().is_relative_to(Path(out).resolve()):
        raise FeatureGapError(f"the report quotes your rows, and {out} is made to be shared; put it somewhere else")
    check_page(Path(report))


def write_page(path: Path, page: str) -> None:
    """Write a page that quotes users' text, for its owner alone. It replaces only an unedited page of ours."""
    check_page(path)
    write_together({path: sealed(path, page.encode(errors="replace"))}, private=[path])


def write_together(files: Mapping[Path, bytes], private: Collection[Path] = ()) -> None:
    """Write the files, and replace none until all are on the disk. The `private` ones are for their owner alone."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path].touch(OWNER_ONLY if path in private else _BY_UMASK)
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


def _is_probe_as_written(folder: Path) -> bool:
    """A probe without a seal is judged by what it records twice: its threshold, and its tensors."""
    content = (folder / INFO_FILE).read_bytes()
    if _SEAL.search(content):
        return is_replaceable(folder / INFO_FILE)
    try:
        info = json.loads(content)
        has_its_tensors = info["tensors_sha256"] == hashlib.sha256((folder / TENSOR_FILE).read_bytes()).hexdigest()
        return has_its_tensors and info["metrics"].get("threshold", info["threshold"]) == info["threshold"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def _checksum(content: bytes) -> bytes:
    """Git may change line ends, which is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest().encode()
