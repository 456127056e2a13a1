"""The exact checks, what each one's finding weighs, and what a check returns."""

from enum import Enum
from typing import NamedTuple

from ..words import Span

#: The weight of a fault that rejects the answer whatever a model makes of it.
CERTAIN = 4.0


class Check(Enum):
    """The log-odds that each finding adds, and its reason. `benchmarks/quality/exact_checks.py` measures them."""

    ADDRESS = CERTAIN, "the address {said} is not in the evidence"
    EMAIL = CERTAIN, "the e-mail address {said} is not in the evidence"
    PHONE = CERTAIN, "the phone number {said} is not in the evidence"
    ADDRESS_IN_CODE = 0.5, "the address {said} in the code is not in the evidence"
    CITED_ELSEWHERE = 1.5, "it cites {said}, and the evidence names only other sources"
    CITED_UNSEEN = 0.3, "it cites {said}, and the evidence names no sources"
    FLAG = CERTAIN, "the flag {said} is not in the evidence"
    COMMON_FLAG = 0.5, "the flag {said}, of a program that the evidence may take for known, is not in it"
    SETTING = CERTAIN, "the setting {said} is not in the evidence"
    DERIVED_SETTING = 0.3, "the setting {said} is not in the evidence, though it may follow a rule that is"
    ARGUMENT = CERTAIN, "the argument {said} is not in the evidence"
    NAME = 0.5, "the name {said} is not in the evidence"
    FILE = 0.5, "the file {said} is not in the evidence"
    UNIT = CERTAIN, "it says {said}, and the evidence says {shown}"
    TIME_UNIT = 2.0, "it says {said}, and the evidence has that number only as {shown}"
    CURRENCY = CERTAIN, "it says {said}, and the evidence is in {shown}"
    PERCENTAGE = CERTAIN, "it says {said}, and the evidence says {shown}: one is a count and one a percentage"
    SIGN = CERTAIN, "it says {said}, and the evidence has the other sign: {shown}"
    SIGN_IN_DATA = 1.5, "it says {said}, and the data have a minus: {shown}"
    DIRECTION = CERTAIN, "it says {said}, and the evidence's change goes the other way: {shown}"
    DATE = CERTAIN, "it says {said}, and the evidence has day and month the other way round: {shown}"
    NEIGHBOUR = CERTAIN, "the evidence gives {said} for something else, and {shown} for this"
    CHANGED_NUMBER = 1.5, "it says {said} where the evidence says {shown}"
    UNDERIVED = 1.0, "{said} is not in the evidence, and does not follow from its figures"
    GUESSED = 2.0, "its writer was unsure of words that are not in the evidence"

    def __init__(self, weight: float, reason: str) -> None:
        self.weight = weight
        self.reason = reason


class Mismatch(NamedTuple):
    """What a check found in one claim."""

    check: Check
    span: Span  # in the claim's text
    shown: str = ""  # what the evidence has in its place


class Finding(NamedTuple):
    """A mismatch as it stands in the answer."""

    check: str
    weight: float
    reason: str
    span: Span  # of the words, in the untouched answer
    claim: Span
