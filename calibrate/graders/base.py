"""What every grader shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import StrEnum

from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.statements import statements_of


class Verdict(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NOT_ATTEMPTED = "not_attempted"

    @classmethod
    def of(cls, is_right: bool) -> "Verdict":
        return cls.RIGHT if is_right else cls.WRONG


class Grader(ABC):
    #: Names the grader in reports and in the cache, so it must change with anything that changes a verdict.
    name: str
    source = ""  # where it runs, if that could change a verdict; for the cache alone
    is_costly = True
    sees_through_dress = False

    def grade(self, question: str, answer: str, references: Sequence[str]) -> Verdict:
        claims = statements_of(split_claims(answer, question), question).plain.text
        if not claims:
            return Verdict.NOT_ATTEMPTED
        if not references:  # the context holds no answer
            return Verdict.WRONG
        return self.compare(question, answer if self.sees_through_dress else claims, references)

    @abstractmethod
    def compare(self, question: str, answer: str, references: Sequence[str]) -> Verdict: ...
