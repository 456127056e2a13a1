"""Tells "I don't know" from an attempt at an answer, in English."""

import re

from .words import content_stems, sentence_spans

_SOURCE = r"(?:context|text|passages?|documents?|information|sources?|summary|story)"
_SAY = r"(?:say|state|mention|specify|provide|contain|include|give|indicate|answer|cover)"
_SAID = r"(?:stated|mentioned|specified|provided|given|found|available)"
_REFUSAL = re.compile(
    "|".join(
        [
            r"\bi (?:do not|don't) (?:know|have (?:enough |any |that |the |this )?(?:information|answer|access))",
            r"\bi(?:'m| am) (?:not sure|unable to|not able to)",
            r"\bi (?:cannot|can't|could not|couldn't) (?:answer|find|determine|tell|say|provide|help)",
            r"^\W*(?:unable to answer|cannot answer|unanswerable|unknown\W*$|no answer\W*$)",
            rf"^\W*not {_SAID}\W*$",
            r"\b(?:cannot|can't) be (?:answered|determined from)",
            rf"\b{_SOURCE}(?: provided| given| above)? (?:does not|doesn't|do not|don't) (?:\w+ly )?{_SAY}\b",
            rf"\bnot (?:\w+ly )?{_SAID} (?:in|by) the (?:\w+ )?{_SOURCE}",
            r"\b(?:there is no|there's no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b",
        ]
    )
)
_GOES_ON = re.compile(r"\b(?:but|however|although|though|probably|likely)\b")
_APOLOGY = re.compile(r"(?:i'm |i am )?(?:sorry|afraid|i apologi[sz]e)[,.!]?(?: but)?")
_OFFER = re.compile(rf"\b(?:please|you|{_SOURCE})\b")
_MAX_SENTENCES = 3


def is_refusal(answer: str) -> bool:
    """True if the answer only declines. One that hedges and then answers is an attempt, and is scored."""
    text = _APOLOGY.sub("", answer.replace("’", "'").casefold())
    spans = sentence_spans(answer)
    if not _REFUSAL.search(text) or _GOES_ON.search(text) or len(spans) > _MAX_SENTENCES:
        return False
    sentences = (_APOLOGY.sub("", answer[start:end].replace("’", "'").casefold()) for start, end in spans)
    return all(_REFUSAL.search(part) or _OFFER.search(part) or not content_stems(part) for part in sentences)
