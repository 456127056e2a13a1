"""The tables on the practice set's `test` part."""

from collections.abc import Iterator

from featuregap_rag.calibrate.fitting.metrics import auroc

from ..estimates import Line, mean_of, measure
from ..models import DEFAULT, folder_of
from ..store import Table, load, where

_KINDS = {
    "invented": "An invented value",
    "addition": "An unsupported addition",
    "no_evidence": "An answer without the evidence",
    "repeats_question": "The question repeated",
    "other_row": "Another row of a table",
    "elsewhere": "A value from elsewhere in the context",
    "condition_dropped": "A condition dropped",
    "beside_point": "True, but beside the point",
    "negated": "Negated or reversed",
    "yes_no": "The wrong yes or no",
    "arithmetic": "Wrong arithmetic",
    "order": "Steps out of order",
}


def _verdicts(part: Table) -> list[str]:
    """Return the cells for the number of pairs, the shares kept and caught, and the AUROC beside its baseline."""
    wrong = part["wrong"] == 1
    shown = part["shown"] == 1
    kept = f"{shown[~wrong].mean():.0%}"
    caught = f"{1 - shown[wrong].mean():.0%}"
    ranking = mean_of([part], measure(auroc, "uncertainty"))
    baseline = f"{measure(auroc, 'new_words')(part):.2f}"
    return [str(wrong.sum()), kept, caught, ranking, baseline]


def practice() -> Iterator[Line]:
    """Yield the results on all the twins, and by language."""
    table = load(f"{folder_of(DEFAULT)}/practice")
    is_english = table["language"] == "en"
    parts = {"All": table, "English": where(table, is_english), "Five other languages": where(table, ~is_english)}
    yield "", "Pairs", "Right answers kept", "Wrong answers caught", "AUROC", "New words"
    for name, part in parts.items():
        yield name, *_verdicts(part)


def kinds() -> Iterator[Line]:
    """Yield the results by the kind of wrong answer."""
    table = load(f"{folder_of(DEFAULT)}/practice")
    yield "Kind of wrong", "Pairs", "Right twins kept", "Caught", "AUROC", "New words", "The answer alone"
    for kind, name in _KINDS.items():
        part = where(table, table["kind"] == kind)
        yield name, *_verdicts(part), f"{measure(auroc, 'answer_alone')(part):.2f}"


def dress() -> Iterator[Line]:
    """Yield the share of verdicts that each kind of dress leaves unchanged."""
    table = load(f"{folder_of(DEFAULT)}/dress")
    names = list(dict.fromkeys(table["dress"]))
    same = table["shown"] == table["bare_shown"]
    yield "", *(name.replace("_", " ").capitalize().replace("Json", "JSON") for name in names)
    yield "Verdict unchanged", *(f"{same[table['dress'] == name].mean():.0%}" for name in names)


def replies() -> Iterator[Line]:
    """Yield how often a reply is taken to claim nothing, rightly and wrongly."""
    yield "Replies", "Count", "Status `refused`", "Shown"
    names = {"claim_nothing": "that claim nothing", "claim_something": "that seem to, but claim something"}
    for file, difficulty in {"replies": "Plain", "subtle_replies": "Subtle"}.items():
        table = load(file)
        for kind, name in names.items():
            part = where(table, table["kind"] == kind)
            refused = (part["status"] == "refused").mean()
            shown = f"{part['shown'].mean():.0%}"
            if (file, kind) == ("replies", "claim_something"):
                shown = ""  # some of these claims are true, and should be shown
            yield f"{difficulty}, {name}", len(part["kind"]), f"{refused:.0%}", shown


TABLES = {table.__name__: table for table in (practice, kinds, dress, replies)}
