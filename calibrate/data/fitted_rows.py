"""Which rows a probe was fitted on. It knows their labels, so any figure on them would flatter it."""

from collections.abc import Sequence

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.probe import Probe

from .rows import Row

_DIGEST_LENGTH = 12


def record_of(rows: Sequence[Row], start: Probe | None) -> str:
    """Return the `fitted_rows` of a probe that is fitted on these rows, starting from `start`."""
    digests = set(map(_digest_of, rows)) | _digests_in(start)
    return " ".join(sorted(digests))


def new_rows(rows: Sequence[Row], probe: Probe | None, source: str) -> list[Row]:
    """Return the rows that the probe was not fitted on. Raise if there is none."""
    fitted = _digests_in(probe)
    new = [row for row in rows if _digest_of(row) not in fitted]
    if not new:
        raise _all_fitted(source)
    return new


def check_not_the_same(keys: Sequence[str], probe: Probe | None, source: str) -> None:
    """Raise if the probe was fitted on exactly the examples with these keys. Formats 1 and 2 record no more."""
    if probe and probe.info.metrics.get("rows_digest") == digest(list(keys)):
        raise _all_fitted(source)


def _digest_of(row: Row) -> str:
    """Return a digest of the row's texts. White space does not count, since it changes with the form of a file."""
    texts = [row.question, " ".join(row.context or []), row.answer or ""]
    return digest([text.split() for text in texts])[:_DIGEST_LENGTH]


def _digests_in(probe: Probe | None) -> set[str]:
    return set(probe.info.fitted_rows.split()) if probe else set()


def _all_fitted(source: str) -> FeatureGapError:
    return FeatureGapError(
        f"the probe was fitted on every row of {source}, so figures on them would flatter it; give other rows. "
        "`featuregap inspect` shows its held-out figures on these, and `calibrate` without --start-from fits them anew"
    )
