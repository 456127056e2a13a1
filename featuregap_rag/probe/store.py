"""A probe as a folder of `probe.json` and `probe.safetensors`, here, on the hub or shipped with the package."""

import hashlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from ..errors import FeatureGapError, describe
from ..score import Writer
from ..signals.reading import is_known_source
from .checker import Checker, tensors_under
from .claim_head import ClaimHead
from .fingerprint import LOGPROBS, NO_MODEL, Fingerprint
from .linear import ClaimJudge, Head
from .probe import FORMAT_VERSION, Method, Probe, ProbeInfo
from .verdict import VERDICTS

#: A folder, a repository on the hub, or the `probe` of a calibration.
ProbeSource = str | os.PathLike[str] | Probe

SHIPPED = Path(__file__).parent / "shipped"
INFO_FILE = "probe.json"
TENSOR_FILE = "probe.safetensors"
COMPANION_FOLDER = "other-writers"

_MAX_INFO_BYTES = 2**22
_MAX_TENSOR_BYTES = 2**28
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HEAD_PARTS = ("centre", "scale", "weights")


def probe_files(probe: Probe) -> dict[str, bytes]:
    """Return the contents of the probe's files, by their paths in its folder."""
    tensor_file = safetensors.numpy.save(_tensors_of(probe))
    info = probe.info.model_dump(mode="json")
    info["signals"] = {name: {"source": head.source, "clipped": head.clipped} for name, head in probe.heads.items()}
    info["fingerprint"] = probe.fingerprint.digests if probe.fingerprint else None
    files = {}
    if probe.companion:
        info["companion"] = probe.companion.id
        for name, content in probe_files(probe.companion).items():
            files[f"{COMPANION_FOLDER}/{name}"] = content
    info["tensors_sha256"] = hashlib.sha256(tensor_file).hexdigest()
    files[TENSOR_FILE] = tensor_file
    files[INFO_FILE] = json.dumps(info, indent=1, ensure_ascii=False).encode() + b"\n"
    return files


def _tensors_of(probe: Probe) -> dict[str, np.ndarray]:
    """Return the probe's arrays by their stored names, in their stored precision."""
    tensors = {}
    for name, head in probe.heads.items():
        for part in _HEAD_PARTS:
            tensors[f"{name}.{part}"] = getattr(head, part)
    for name, directions in probe.directions.items():
        tensors[f"directions.{name}"] = directions
    if probe.claims:
        group = "checker" if probe.checker else "claims"
        for name, tensor in probe.claims.tensors.items():
            tensors[f"{group}.{name}"] = tensor
    if probe.fingerprint:
        tensors["fingerprint"] = probe.fingerprint.weights
    return {name: _as_stored(name, tensor) for name, tensor in tensors.items()}


def _as_stored(name: str, tensor: np.ndarray) -> np.ndarray:
    if name.startswith("checker.adapter."):  # most of a probe's size, and half precision is enough for it
        return np.ascontiguousarray(tensor, np.float16)
    return np.ascontiguousarray(tensor, np.float32)


def load_probe(source: ProbeSource) -> Probe:
    """Return the probe with its companion, or raise an error that says why it cannot be read."""
    if isinstance(source, Probe):
        return source
    folder = _folder_of(source)
    try:
        stored = json.loads(_read(folder / INFO_FILE, _MAX_INFO_BYTES))
        if stored["format_version"] > FORMAT_VERSION:
            raise FeatureGapError(
                f"the probe {source} has format {stored['format_version']}, newer than this release reads "
                f"({FORMAT_VERSION}); upgrade featuregap-rag"
            )
        probe = _assemble(stored, _read(folder / TENSOR_FILE, _MAX_TENSOR_BYTES))
        if "companion" not in stored or folder.name == COMPANION_FOLDER:
            return probe
        return replace(probe, companion=load_probe(folder / COMPANION_FOLDER))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        cause = f"{field}: {first['msg']}"
    except KeyError as error:
        cause = f"{error} is missing"
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        cause = describe(error)
    raise FeatureGapError(f"the probe {source} is damaged: {cause}")


def shipped_probe(fingerprint: Fingerprint, method: Method, writer: Writer) -> Probe | None:
    """Return the probe that was pretrained on this very model; failing that, the prior, which only `auto` has."""
    if fingerprint is NO_MODEL:
        return load_probe(SHIPPED / LOGPROBS) if method == "auto" else None
    prior = None
    for folder in sorted(SHIPPED.glob(f"*-{method}-{writer}")):
        digests = json.loads((folder / INFO_FILE).read_bytes())["fingerprint"]
        if digests not in (None, fingerprint.digests):  # which spares reading another model's checker
            continue
        probe = load_probe(folder)
        if probe.fingerprint is None:
            prior = probe
        elif probe.fingerprint.difference(fingerprint) is None:
            return probe
    return prior


def _folder_of(source: str | os.PathLike[str]) -> Path:
    """Return the probe's folder. A repository on the hub is downloaded first."""
    folder = Path(source).expanduser()
    if (folder / INFO_FILE).exists():
        return folder
    if folder.exists():
        raise FeatureGapError(f"{source} is not a probe: it is no folder with a {INFO_FILE}")
    is_repository = isinstance(source, str) and _REPOSITORY.fullmatch(source) and not folder.parent.exists()
    if not is_repository:
        raise FeatureGapError(f"the probe folder {source} does not exist")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(str(source), allow_patterns=[f"*{INFO_FILE}", f"*{TENSOR_FILE}"]))
    except Exception as error:
        cause = describe(error)[:200]
        raise FeatureGapError(f"the probe {source} is neither a folder nor on the Hugging Face hub: {cause}") from error


def _read(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise ValueError(f"{path.name} is past the limit of {limit >> 20} MiB")
    return path.read_bytes()


def _assemble(stored: dict[str, Any], tensor_file: bytes) -> Probe:
    """Return the probe that the two files describe, after checking that they agree."""
    info = ProbeInfo.model_validate(stored)
    if hashlib.sha256(tensor_file).hexdigest() != stored["tensors_sha256"]:
        raise ValueError(f"{TENSOR_FILE} does not have the checksum that {INFO_FILE} records")
    tensors = safetensors.numpy.load(tensor_file)
    claims = _claim_judge(tensors) if info.reads == "claims" else None
    if claims and not set(VERDICTS) <= set(stored["signals"]):
        raise ValueError("its verdicts on claims have no signals")
    heads = {}
    for name, signal in stored["signals"].items():
        heads[name] = _head(name, signal, tensors, reads_claims=bool(claims))
    with_weights = {name.removesuffix(".weights") for name in tensors if name.endswith(".weights")}
    if not heads or set(heads) != with_weights:
        raise ValueError("its two files list different signals")
    fingerprint = None
    if info.model is not None or "fingerprint" in tensors:
        fingerprint = Fingerprint(dict(stored["fingerprint"]), tensors["fingerprint"])
    return Probe(info, heads, fingerprint, tensors_under("directions", tensors), claims)


def _head(name: str, signal: dict[str, Any], tensors: dict[str, np.ndarray], reads_claims: bool) -> Head:
    """Return one signal's head, after checking that its source is known and its values can be used."""
    centre, scale, weights = [tensors[f"{name}.{part}"] for part in _HEAD_PARTS]
    source = signal["source"]
    is_known = is_known_source(source) or (reads_claims and source in VERDICTS)
    if not is_known:
        raise ValueError(f"this release knows no signal {source!r}")
    is_finite = np.isfinite(np.stack([centre, scale, weights])).all()
    if not (is_finite and (scale > 0).all()):
        raise ValueError(f"the signal {name} has values that are not finite")
    return Head(source, centre, scale, weights, bool(signal["clipped"]))


def _claim_judge(tensors: dict[str, np.ndarray]) -> ClaimJudge:
    """Return the checker or the claim head, whichever is stored."""
    checker_tensors = tensors_under("checker", tensors)
    if checker_tensors:
        return Checker.from_tensors(checker_tensors)
    head = ClaimHead(**tensors_under("claims", tensors))
    head.check()
    return head
