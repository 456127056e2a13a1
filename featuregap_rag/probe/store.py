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
INFO_FILE, TENSOR_FILE = "probe.json", "probe.safetensors"
COMPANION_FOLDER = "other-writers"

_MAX_INFO_BYTES, _MAX_TENSOR_BYTES = 2**22, 2**28
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HEAD_PARTS = ("centre", "scale", "weights")


def probe_files(probe: Probe) -> dict[str, bytes]:
    """The files' contents, by their paths in the folder."""
    tensors = {f"{name}.{part}": getattr(head, part) for name, head in probe.heads.items() for part in _HEAD_PARTS}
    tensors |= {f"directions.{name}": directions for name, directions in probe.directions.items()}
    if probe.claims:
        group = "checker" if probe.checker else "claims"
        tensors |= {f"{group}.{name}": tensor for name, tensor in probe.claims.tensors.items()}
    if probe.fingerprint:
        tensors["fingerprint"] = probe.fingerprint.weights
    blob = safetensors.numpy.save({name: _as_stored(name, value) for name, value in tensors.items()})
    info = probe.info.model_dump(mode="json") | {
        "signals": {name: {"source": head.source, "clipped": head.clipped} for name, head in probe.heads.items()},
        "fingerprint": probe.fingerprint and probe.fingerprint.digests,
        **({"companion": probe.companion.id} if probe.companion else {}),
        "tensors_sha256": hashlib.sha256(blob).hexdigest(),
    }
    beside = probe_files(probe.companion) if probe.companion else {}
    files = {f"{COMPANION_FOLDER}/{name}": content for name, content in beside.items()}
    return files | {TENSOR_FILE: blob, INFO_FILE: json.dumps(info, indent=1, ensure_ascii=False).encode() + b"\n"}


def _as_stored(name: str, tensor: np.ndarray) -> np.ndarray:
    """Half precision is enough for an adapter, which is most of a probe's size."""
    return np.ascontiguousarray(tensor, np.float16 if name.startswith("checker.adapter.") else np.float32)


def load_probe(source: ProbeSource) -> Probe:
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
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except KeyError as error:
        cause = f"{error} is missing"
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        cause = describe(error)
    raise FeatureGapError(f"the probe {source} is damaged: {cause}")


def shipped_probe(fingerprint: Fingerprint, method: Method, writer: Writer) -> Probe | None:
    """The one pretrained on this very model or, for `auto`, the prior."""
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
    folder = Path(source).expanduser()
    if (folder / INFO_FILE).exists():
        return folder
    if folder.exists():
        raise FeatureGapError(f"{source} is not a probe: it is no folder with a {INFO_FILE}")
    if not (isinstance(source, str) and _REPOSITORY.fullmatch(source)) or folder.parent.exists():
        raise FeatureGapError(f"the probe folder {source} does not exist")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(source, allow_patterns=[f"*{INFO_FILE}", f"*{TENSOR_FILE}"]))
    except Exception as error:
        cause = describe(error)[:200]
        raise FeatureGapError(f"the probe {source} is neither a folder nor on the Hugging Face hub: {cause}") from error


def _read(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise ValueError(f"{path.name} is past the limit of {limit >> 20} MiB")
    return path.read_bytes()


def _assemble(stored: dict[str, Any], blob: bytes) -> Probe:
    info = ProbeInfo.model_validate(stored)
    if hashlib.sha256(blob).hexdigest() != stored["tensors_sha256"]:
        raise ValueError(f"{TENSOR_FILE} does not have the checksum that {INFO_FILE} records")
    tensors = safetensors.numpy.load(blob)
    claims = _claim_judge(tensors) if info.reads == "claims" else None
    if claims and not set(VERDICTS) <= set(stored["signals"]):
        raise ValueError("its verdicts on claims have no signals")
    heads = {}
    for name, signal in stored["signals"].items():
        centre, scale, weights = parts = [tensors[f"{name}.{part}"] for part in _HEAD_PARTS]
        if not (is_known_source(signal["source"]) or (claims and signal["source"] in VERDICTS)):
            raise ValueError(f"this release knows no signal {signal['source']!r}")
        if not (np.isfinite(np.stack(parts)).all() and (scale > 0).all()):
            raise ValueError(f"the signal {name} has values that are not finite")
        heads[name] = Head(signal["source"], centre, scale, weights, bool(signal["clipped"]))
    if set(heads) != {name.removesuffix(".weights") for name in tensors if name.endswith(".weights")} or not heads:
        raise ValueError("its two files list different signals")
    fingerprint = None
    if info.model is not None or "fingerprint" in tensors:
        fingerprint = Fingerprint(dict(stored["fingerprint"]), tensors["fingerprint"])
    return Probe(info, heads, fingerprint, tensors_under("directions", tensors), claims)


def _claim_judge(tensors: dict[str, np.ndarray]) -> ClaimJudge:
    if checker := tensors_under("checker", tensors):
        return Checker.from_tensors(checker)
    head = ClaimHead(**tensors_under("claims", tensors))
    head.check()
    return head
