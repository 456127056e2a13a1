"""Whether rows suffice for a calibration, as far as that can be told with no model and no NumPy."""

from collections.abc import Sequence

from featuregap_rag.errors import FeatureGapError

from .files import list_faults
from .rows import Row, labels_path

MIN_ROWS = 16
MIN_OF_EACH_CLASS = 3


def is_unlabelled(row: Row) -> bool:
    """A logged row that nobody has judged. In any other file, a missing label is a fault."""
    return row.writer is not None and row.correct is None and row.references is None


def check_rows(rows: Sequence[Row], source: str) -> None:
    rows = [row for row in rows if not is_unlabelled(row)] or rows
    check_gradable(rows, source)
    if len(rows) < MIN_ROWS or all(row.correct is not None for row in rows):
        check_enough([not row.correct for row in rows])


def check_gradable(rows: Sequence[Row], source: str) -> None:
    bare = [row for row in rows if row.correct is None and row.references is None]
    if len(bare) < len(rows):
        if bare:
            cause = "it has neither a reference nor `correct`; the reference [] says that the context holds no answer"
            raise list_faults(source, [(row.place, cause) for row in bare])
        return
    advice = "name one with --column references=NAME or --column correct=NAME"
    if all(row.writer for row in rows):
        advice = f"run `featuregap label {source}`, and use the {labels_path(source).name} that it writes"
    elif all(row.answer for row in rows):
        advice += " (if `answer` holds the expected answer: --column references=answer)"
    raise FeatureGapError(f"{source} has neither references nor labels; {advice}")


def check_enough(wrong: Sequence[bool], note: str = "") -> None:
    count = len(wrong)
    errors = sum(wrong)
    if count < MIN_ROWS:
        raise FeatureGapError(f"too few rows: {count} can be used{note}; calibrating needs {MIN_ROWS}, and better 64")
    if errors in (0, count):
        raise FeatureGapError(
            f"the labels are of one class only: all {count} answers are {'wrong' if errors else 'right'}{note}, "
            "and calibrating needs both right and wrong ones"
        )
    if min(errors, count - errors) < MIN_OF_EACH_CLASS:
        raise FeatureGapError(
            f"too few rows of one class: {count - errors} answers are right and {errors} wrong{note}; "
            f"calibrating needs {MIN_OF_EACH_CLASS} of each"
        )
