"""Web and e-mail addresses, and cited files, that the evidence does not have."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from ..answers.citations import PASSAGE
from ..answers.claims import Claim
from ..language import Language
from .findings import Check, Mismatch

_HOST = r"(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,24}(?![a-z\d_-])"
_PATH = r"(?::\d{2,5})?(?P<path>[/?#][^\s\"'`|\\)\]\u2013-\u2026\u3000-\ud7ff\uff00-\uffef]*)?"
#: Anything that may be an address. A dotted name such as `os.path` is one too, until its ending is looked at.
DOTTED = re.compile(
    rf"(?<![a-z\d_.+-])(?:(?P<scheme>https?://)|(?P<mailbox>[a-z\d_.+-]{{1,64}})@)?(?P<host>{_HOST}){_PATH}",
    re.IGNORECASE | re.ASCII,
)
_WEB_HOST = re.compile(r"www\..*|.*\.(?:com|org|gov|edu|example|co\.[a-z]{2}|gov\.[a-z]{2})")
_COUNTRY_OR_NET = re.compile(r".*\.(?:net|io|dev|app|info|eu|de|fr|es|it|nl|uk|ch|at|jp|cn|ru|br|ca|au)")
_PLACEHOLDER = re.compile(
    r"(?:^|[.@])example\.(?:com|org|net)\b|\.(?:local|test|invalid)\b|(?:^|[./@=])(?:your|my)[a-z_-]|[<{$*]|\.\.\.|xxx"
)
_DOCUMENT = re.compile(r"(?<![\w.-])[\w.-]{1,120}\.(?:pdf|docx?|html?|md|rst|txt|csv|xlsx?|pptx?)\b", re.IGNORECASE)
_CITING = re.compile(rf"^\W*{PASSAGE}\b|\b{PASSAGE}(?:\W{{0,3}}:| ?\d* \($)|according to|\bcited?\b", re.IGNORECASE)
_LOOKED_BACK = 120  # characters before an address that tell whether it is a citation
_MOST_PAGES = 200  # of one site, that an address is compared with


class Addresses:
    """The addresses in the evidence."""

    def __init__(self, evidence: str, language: Language) -> None:
        self._evidence = evidence
        self._language = language

    def check(self, claim: Claim, previous: str) -> Iterator[Mismatch]:
        """Yield the claim's addresses and documents that the evidence lacks. `previous` is the claim before it."""
        text = claim.text
        for address in DOTTED.finditer(text):
            if not _is_address(address) or self._has(address):
                continue
            if _PLACEHOLDER.search(address[0].casefold().removeprefix(address["scheme"] or "")):
                continue
            span = address.start(), address.start() + len(address[0].rstrip(".,;:!?*_>"))
            yield Mismatch(self._kind(address, claim, previous), span)
        without_addresses = DOTTED.sub(_blank_if_address, text)
        for document in _DOCUMENT.finditer(without_addresses) if claim.kind != "code" else ():
            if document[0].casefold() not in self._documents:
                yield Mismatch(self._kind_of_document(document), document.span())

    def _kind(self, address: re.Match[str], claim: Claim, previous: str) -> Check:
        if claim.kind == "code":
            return Check.ADDRESS_IN_CODE
        if address["mailbox"]:
            return Check.EMAIL
        if not self._is_citation(address, claim, previous):
            return Check.ADDRESS
        return Check.CITED_ELSEWHERE if self._shows_addresses else Check.CITED_UNSEEN

    def _kind_of_document(self, document: re.Match[str]) -> Check:
        if self._documents:
            return Check.CITED_ELSEWHERE if _is_cited(_before(document)) else Check.FILE
        return Check.CITED_UNSEEN

    def _is_citation(self, address: re.Match[str], claim: Claim, previous: str) -> bool:
        """Tell a source that is named in passing from a place that the reader is sent to."""
        before = _before(address)
        if not re.search(r"[^\W\d]", before):  # it stands alone, unless a line such as "Book here:" leads to it
            return not previous.endswith((":", "：")) or bool(_CITING.search(previous))
        if _CITING.search(before):
            return True
        if not before.endswith(("(", "[")):
            return False
        # A link reads "text (target)". The last gap in the origins is the bracket that opened its text.
        origins = claim.excerpt.origins[address.start() - len(before) : address.start() - 2]
        gaps = [place for place in range(1, len(origins)) if origins[place] - origins[place - 1] > 1]
        leading = before[: gaps[-1]].split() if gaps else []
        if not leading or leading[-1].endswith("("):
            return True
        if leading[-1].casefold() == "see" and not self._shows_addresses:
            return True
        is_part_of_the_sentence = before[gaps[-1]].islower() or self._language.is_stopword(leading[-1])
        return not is_part_of_the_sentence

    def _has(self, address: re.Match[str]) -> bool:
        host, path = _host_and_path(address)
        if address["mailbox"]:
            return f"{address['mailbox']}@{host}".casefold() in self._mailboxes
        pages = self._pages.get(host)
        if pages is None:
            return False
        if not path or path in pages:
            return True
        return any(self._leads_to(page, path) for page in list(pages)[:_MOST_PAGES])

    def _leads_to(self, page: str, path: str) -> bool:
        """Tell whether a path is a parent of this page, fills its placeholders, or adds a known path to it."""
        if page.startswith(f"{path}/"):
            return True
        fixed, *placeholders = re.split(r"[<{$*]|/:", page)
        if placeholders:
            return path.startswith(fixed)
        return path.startswith(page) and path.removeprefix(page) in self._relative_paths

    @cached_property
    def _dotted(self) -> list[re.Match[str]]:
        text = self._evidence.replace("\\/", "/").replace("\\n", " ").replace("\\_", "_")  # JSON's and Markdown's
        found = list(DOTTED.finditer(text))
        inner = [address for outer in found for address in DOTTED.finditer(unquote(outer["path"] or ""))]
        return found + inner

    @cached_property
    def _pages(self) -> dict[str, dict[str, None]]:
        """Each site's paths, in order. A site's parent domains are known too."""
        pages: dict[str, dict[str, None]] = defaultdict(dict)
        for address in self._dotted:
            host, path = _host_and_path(address)
            pages[host][path] = None
            while "." in host:
                pages[host][""] = None
                host = host.partition(".")[2]
        return pages

    @cached_property
    def _mailboxes(self) -> set[str]:
        mailboxes = (address for address in self._dotted if address["mailbox"])
        return {f"{address['mailbox']}@{_host_and_path(address)[0]}".casefold() for address in mailboxes}

    @cached_property
    def _relative_paths(self) -> set[str]:
        paths = re.findall(r"(?<![\w/])/[\w./-]+", self._evidence.casefold())
        return {path.rstrip("./") for path in paths}

    @cached_property
    def _shows_addresses(self) -> bool:
        return any(_is_address(address) and not address["mailbox"] for address in self._dotted)

    @cached_property
    def _documents(self) -> set[str]:
        return {name.casefold() for name in _DOCUMENT.findall(self._evidence.replace("\\n", " "))}


def _is_address(dotted: re.Match[str]) -> bool:
    if dotted["scheme"] or dotted["mailbox"] or _WEB_HOST.fullmatch(dotted["host"]):
        return True
    return bool(_COUNTRY_OR_NET.fullmatch(dotted["host"]) and (dotted["path"] or "").startswith("/"))


def _blank_if_address(dotted: re.Match[str]) -> str:
    return " " * len(dotted[0]) if _is_address(dotted) else dotted[0]


def _host_and_path(address: re.Match[str]) -> tuple[str, str]:
    """Return them in one form for all ways of writing the address. Its query and fragment are left out."""
    path = re.split(r"[?#]", address["path"] or "")[0].rstrip(".,;:!*_>/")
    return address["host"].casefold().removeprefix("www."), unquote(path).casefold()


def _before(match: re.Match[str]) -> str:
    return match.string[max(match.start() - _LOOKED_BACK, 0) : match.start()]


def _is_cited(before: str) -> bool:
    return bool(_CITING.search(before)) or before.endswith(("(", "[")) or not before
