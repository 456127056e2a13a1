"""Flags, settings and other names in code that the evidence does not have."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import cached_property

from ..answers.claims import Claim
from .findings import Check, Mismatch

_FLAG = re.compile(r"(?<![^\s`'\"(\[])--(?:no-)?(?P<name>[a-z][a-z\d]*+(?:[-_][a-z\d]+)*+)", re.ASCII)
_SETTING = re.compile(r"(?<![\w$<{])[A-Z][A-Z\d]*+(?:_+[A-Z\d]+)++(?!\w)", re.ASCII)
_CALL = re.compile(r"(?<!\w)(?P<function>\w++)\((?P<arguments>[^()]*+)", re.ASCII)
_ARGUMENT = re.compile(r"(?:^|,)\s*+(?P<name>[a-z]\w*+)\s?=(?![=>])", re.ASCII)
_INLINE_CODE = re.compile(r"`([^`]+)`")
_STRING_OR_COMMENT = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'|(?<!\S)(?:#|//).*")
_COMPOUND_NAME = re.compile(r"(?<![\w<{$/-])[a-z][a-z\d]*+(?:_[a-z\d]+|[A-Z][a-z\d]+)++(?![\w/-])", re.ASCII)
_FILE = re.compile(r"(?<![\w.-])[\w.-]{1,120}\.(?:toml|ya?ml|ini|cfg|conf|json|env|lock|xml|log)\b(?!\()", re.ASCII)
_DEFINED = re.compile(
    r"^[ \t]*+(?:(?:const|let|var) )?(\w++) =|\b(?:def|class|function|for|as|import) (\w+)", re.MULTILINE
)
_PLACEHOLDER = re.compile(r"(?i:(?:your|my|some|example|foo|path)[_.-])|(?:your|my)[A-Z]")
# Documents take these programs for known, and so do the writers of right answers.
_COMMON_PROGRAM = re.compile(
    r"\b(?:pip3?|python3?|uv|conda|npm|npx|yarn|node|git|docker|kubectl|helm|curl|wget|apt|brew|cargo|systemctl|"
    r"journalctl|grep|tar|ssh|rsync|ls|aws|gcloud|pytest)\b"
)
_EVERY_PROGRAMS_FLAGS = ("help", "version")
_LOOKED_BACK = 200  # characters before a flag, in which its program is named


class Names:
    """The names in the evidence, whatever their case and their separators."""

    def __init__(self, evidence: str) -> None:
        self._evidence = evidence

    def check(self, claim: Claim, own: Set[str]) -> Iterator[Mismatch]:
        """Yield the claim's flags, settings, arguments and files that neither the evidence nor `own` has."""
        seen = set()
        for check, (start, end) in self._unknown(claim):
            name = claim.text[start:end]
            if not (name in own or start in seen or _PLACEHOLDER.match(name)):
                seen.add(start)
                yield Mismatch(check, (start, end))

    def _unknown(self, claim: Claim) -> Iterator[tuple[Check, tuple[int, int]]]:
        text = claim.text
        for flag in _FLAG.finditer(text):
            if flag["name"] not in _EVERY_PROGRAMS_FLAGS and _plain(flag["name"]) not in self._flags:
                command = text[max(flag.start() - _LOOKED_BACK, 0) : flag.start()]
                yield Check.COMMON_FLAG if _COMMON_PROGRAM.search(command) else Check.FLAG, flag.span()
        code = _code_in(claim)
        for setting in _SETTING.finditer(code if claim.kind == "code" else text):
            if not self._has(setting[0]):
                yield self._kind_of_setting(setting[0], claim), setting.span()
        for call in _CALL.finditer(code):
            for argument in _ARGUMENT.finditer(call["arguments"]):
                if self._has(call["function"]) and not self._has(argument["name"]):
                    start = call.start("arguments") + argument.start("name")
                    # A plain word such as `timeout` is an argument of many functions.
                    check = Check.ARGUMENT if "_" in argument["name"] else Check.NAME
                    yield check, (start, start + len(argument["name"]))
        if claim.kind == "code":
            return
        for file in _FILE.finditer(text):
            if not self._has(file[0].rpartition(".")[0]):
                yield Check.FILE, file.span()
        for name in _COMPOUND_NAME.finditer(code):
            if not self._has(name[0]):
                yield Check.NAME, name.span()

    def _kind_of_setting(self, name: str, claim: Claim) -> Check:
        prefix = name.partition("_")[0]
        if prefix in self._open_prefixes:
            return Check.DERIVED_SETTING
        if claim.kind == "code" and not self._has(prefix):  # it may be the user's own
            return Check.NAME
        return Check.SETTING

    @cached_property
    def _open_prefixes(self) -> set[str]:
        """Those that the evidence leaves open, as in `APP_<NAME>` or "the prefix `APP_`"."""
        return set(re.findall(r"(?<!\w)([A-Z][A-Z\d]*+)_(?![A-Za-z\d])", self._evidence))

    def _has(self, name: str) -> bool:
        return _plain(name) in self._names

    @cached_property
    def _names(self) -> set[str]:
        """Each word, each name whole, and each two or three words in a row."""
        text = self._evidence.replace("\\n", " ")
        names = {_plain(name) for name in re.findall(r"\w[\w.-]*+", text, re.ASCII)}
        names.update(_plain(name) for name in re.findall(r"\w+", text, re.ASCII))
        words = re.findall(r"[a-z\d]+", text.casefold())
        for size in (1, 2, 3):
            names.update("".join(words[start : start + size]) for start in range(len(words)))
        return names

    @cached_property
    def _flags(self) -> set[str]:
        """The names that the evidence writes as flags, or as code: "scan" in a sentence is no `--scan`."""
        flags = re.findall(r"(?:--|[–—])(?:\[?no-\]?)?(\w[\w-]*+)", self._evidence, re.ASCII)
        quoted = re.findall(r"[`\"'](\w[\w-]*+)[`\"'=:]", self._evidence, re.ASCII)
        compound = re.findall(r"(?<![\w-])[a-z\d]++(?:[_-][a-z\d]+)++", self._evidence, re.ASCII)
        return {_plain(name) for name in [*flags, *quoted, *compound]}


def own_names(claims: Sequence[Claim]) -> set[str]:
    """Return the variables and functions that the answer's code defines."""
    code = "\n".join(claim.text for claim in claims if claim.kind == "code")
    return {assigned or declared for assigned, declared in _DEFINED.findall(code)}


def _code_in(claim: Claim) -> str:
    """Return the claim's text with blanks for its prose, its strings and its comments."""
    code = claim.text
    if claim.kind != "code":
        pieces = _INLINE_CODE.split(code)
        code = "\n".join(piece if index % 2 else " " * len(piece) for index, piece in enumerate(pieces))
    return _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]), code)


def _plain(name: str) -> str:
    return re.sub(r"[_.-]", "", name).casefold()
