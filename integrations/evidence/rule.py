"""Evidence is what the writer was shown, other than a model's own words and the user's assertions."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from featuregap_rag import Scorer
from featuregap_rag.text.answers.citations import OWN_NUMBER, POINTER
from featuregap_rag.text.passages import PASSAGE_SEPARATOR, passages_of
from featuregap_rag.text.prompts.finding import LONGEST_PROMPT, find_prompt, question_in
from featuregap_rag.text.prompts.history import history_of
from featuregap_rag.text.prompts.prompt import Prompt
from featuregap_rag.text.prompts.showing import is_speech
from featuregap_rag.text.prompts.standing import standing_facts

from .messages import Message
from .own_words import claims_in, without
from .passages import Passage, extended, result_passages, squash

_BOOKKEEPING = re.compile(r"write_todos|handoff|transfer_(?:back_)?to_\w+")
_GAP = "\0"  # where a passage stood
_MARKUP = re.compile(r"[{}\[\]<>]")
_BYTES_PER_TOKEN_OF_WINDOW = 1.5  # earlier turns may fill about half of the window
_SHORTEST_QUOTE = 12  # characters; a grader's "yes" is not looked for in a prompt
_MOST_FACTS = 1000  # sentences
_MOST_MISSES = 100  # texts that do not follow the one before, since each costs a pass over the system prompt
_MOST_CLAIMS = 256  # of the model's latest arguments, which are looked for in each result


@dataclass(frozen=True)
class Evidence:
    """What one answer is scored against, and what a log keeps of the run that it came from."""

    question: str
    passages: Sequence[Any] = ()  # what was retrieved, as the writer saw it
    history: Sequence[Any] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    asked: str = ""  # the question as the prompt has it, where `question` is its rewritten form
    facts: str = ""  # the operator's, from the system prompt
    earlier: Sequence[Passage] = ()  # those of the passages that came in earlier turns

    @property
    def context(self) -> list[Any]:
        """The passages, and last any standing facts. Without a passage there are none, since they are no retrieval."""
        if self.passages and self.facts:
            return [*self.passages, self.facts]
        return list(self.passages)

    @property
    def in_prompt(self) -> tuple[str, list[str]]:
        return self.asked or self.question, passages_of(self.passages)

    @property
    def digest(self) -> str:
        """Travels with a same-pass score, so that whoever meets the score can tell what it was made against."""
        question, passages = self.in_prompt
        return hashlib.sha256(json.dumps([question.strip(), *passages]).encode()).hexdigest()[:16]

    def with_passages(self, more: Iterable[Passage]) -> "Evidence":
        """Return it with these passages too, such as those that came with the reply."""
        return replace(self, passages=extended(self.passages, more))

    def for_answer(self, answer: Any) -> "Evidence":
        """Return it with this turn's passages first, if the answer cites them by counting.

        Otherwise they stay last, so that the scorer finds the earlier ones in its cache.
        """
        if not (self.earlier and POINTER.search(str(answer))):
            return self
        is_earlier = {id(passage) for passage in self.earlier}
        latest = [passage for passage in self.passages if id(passage) not in is_earlier]
        if not latest or OWN_NUMBER.search(latest[0].page_content):
            return self
        return replace(self, passages=[*latest, *(passage for passage in self.passages if id(passage) in is_earlier)])


class EvidenceRule:
    """`tools` are the names of those whose results count. Without it all do, but for an agent's bookkeeping."""

    def __init__(self, scorer: Scorer, tools: Collection[str] | None = None) -> None:
        self._scorer = scorer
        self._tools = tools

    def counts(self, tool: str | None) -> bool:
        if self._tools is None:
            return not _BOOKKEEPING.fullmatch(tool or "")
        return tool in self._tools

    def gather(
        self,
        messages: Sequence[Message],
        *,
        question: str | None = None,
        retrieved: Sequence[Passage] | None = None,
        said: Sequence[str] = (),
        has_tools: bool = False,
        before_summary: Evidence | None = None,
    ) -> Evidence:
        """Return the evidence for a reply to these messages.

        `retrieved` are the prompt's passages, where the caller saw the search; otherwise they are told by their form.
        `said` are models' replies that the prompt may repeat. `before_summary` is from an agent's last call, and counts
        once a summary has replaced the user's question.
        """
        system = [message for message in messages if message.role == "system"]
        turns = _turns(messages)
        if _length([*system, *turns[-1]]) > LONGEST_PROMPT:  # the scorer refuses it unparsed
            return Evidence(question or "?", [Passage(message.text) for message in [*system, *turns[-1]]])
        *earlier_turns, turn = turns
        users = [message for message in turn if message.role == "user"]
        is_summarised = not users and any(message.role == "summary" for message in turn)
        kept = before_summary if before_summary and is_summarised else Evidence("")

        uses_tools = any(message.role == "tool" for message in messages)
        results = self._results(turns)
        has_searched_in_vain = any(message.role == "tool" for message in turn) and not (results[-1] or kept.passages)
        prompt = None
        if retrieved is None and not has_searched_in_vain:
            prompt = _prompt(system, users, question, has_tools, uses_tools)
        in_prompt = [passage for passage in _passages_of(prompt) if not _is_said(passage, said)]
        in_prompt += retrieved or ()

        by_turn = [
            [*_passages_of(_prompt([], some, None, True, uses_tools)), *found]
            for some, found in zip(earlier_turns, results, strict=False)
        ]
        in_system = [passage for message in system for passage in message.passages]
        latest = extended([*in_prompt, *in_system], [*kept.passages, *results[-1]])
        shown_again = {passage.page_content for passage in in_prompt}
        earlier = [
            passage for passage in self._within_window(by_turn, latest) if passage.page_content not in shown_again
        ]
        passages = extended([*extended([], earlier), *in_prompt], latest)
        latest_texts = {passage.page_content for passage in latest}

        if not question:
            question = prompt.question if prompt else kept.question or _question(users)
        return Evidence(
            question,
            passages,
            kept.history or _history(earlier_turns),
            facts=facts_in(system, [*passages_of(in_prompt), *said, question]),
            earlier=[passage for passage in passages if passage.page_content not in latest_texts],
        )

    def _results(self, turns: Sequence[Sequence[Message]]) -> list[list[Passage]]:
        """Return each turn's tool results and document blocks, without the arguments that a tool only repeats."""
        tool_of_call: dict[str | None, str] = {}
        claims: deque[str] = deque(maxlen=_MOST_CLAIMS)
        by_turn = []
        for turn in turns:
            asked = " ".join(message.text for message in turn if message.role == "user")
            passages: list[Passage] = []
            for message in turn:
                for call in message.calls:
                    tool_of_call[call.id] = call.name
                    claims += claims_in(call.arguments, asked)
                if message.role != "tool":
                    passages += message.passages
                elif self.counts(message.tool or tool_of_call.get(message.call_id)):
                    passages += without(claims, [*message.passages, *result_passages(message.text)])
            by_turn.append(passages)
        return by_turn

    def _within_window(self, by_turn: Sequence[Sequence[Passage]], latest: Sequence[Passage]) -> list[Passage]:
        """Return the earlier turns' passages that fit beside the latest.

        The oldest turns leave in bulk, so that the context opens alike for many turns and is read only once.
        """
        if not any(by_turn):
            return []
        limit = self._scorer.info.window * _BYTES_PER_TOKEN_OF_WINDOW
        kept: deque[Sequence[Passage]] = deque()
        size = 0
        for passages in filter(None, [*by_turn, latest]):
            kept.append(passages)
            size += _bytes(passages)
            if size > limit:
                while len(kept) > 1 and size > (limit if len(kept) == 2 else limit / 2):
                    size -= _bytes(kept.popleft())
        return [passage for passages in kept if passages is not latest for passage in passages]


def facts_in(messages: Sequence[Message], other_texts: Sequence[str]) -> str:
    """Return the system messages' standing facts, without the passages and the others' words that were put there."""
    text = PASSAGE_SEPARATOR.join(message.text for message in messages if message.role == "system")
    if not text or len(text) > LONGEST_PROMPT:
        return ""
    quotable = [other.strip() for other in other_texts if len(other.strip()) >= _SHORTEST_QUOTE]
    text = _with_gaps(text, quotable)
    lines = ["" if _GAP in line and _MARKUP.search(line) else line for line in text.split("\n")]
    text = "\n".join(lines).replace(_GAP, PASSAGE_SEPARATOR)
    others = squash(" ".join(quotable))  # a prompt may have wrapped, escaped or shortened them
    sentences = standing_facts(text).splitlines()[:_MOST_FACTS]
    return "\n".join(sentence for sentence in sentences if squash(sentence) not in others)


def _with_gaps(text: str, quotes: Sequence[str]) -> str:
    """Return the text with a gap where each quote stood. They mostly come in their order."""
    kept = []
    missed: list[str] = []
    position = 0
    for quote in quotes:
        start = text.find(quote, position) if len(missed) < _MOST_MISSES else -1
        if start < 0:
            missed.append(quote)
            continue
        kept.append(text[position:start])
        position = start + len(quote)
    text = _GAP.join([*kept, text[position:]])
    for quote in missed[:_MOST_MISSES]:
        text = text.replace(quote, _GAP)
    return text


def _is_said(passage: Passage, said: Sequence[str]) -> bool:
    return any(passage.page_content in text for text in said)


def _turns(messages: Sequence[Message]) -> list[list[Message]]:
    """Return the turns, each from a message of the user's on. The oldest of a very long conversation are left out."""
    turns: list[list[Message]] = [[]]
    for message in messages:
        if message.role == "user" and turns[-1] and turns[-1][-1].role != "user":
            turns.append([])
        if message.role != "system":
            turns[-1].append(message)
    recent = [turns.pop()]
    length = _length(recent[0])
    while turns and length + _length(turns[-1]) <= LONGEST_PROMPT:
        length += _length(turns[-1])
        recent.append(turns.pop())
    return recent[::-1]


def _prompt(
    system: Sequence[Message], turn: Sequence[Message], question: str | None, has_tools: bool, uses_tools: bool
) -> Prompt | None:
    """Find passages by their form. An agent's must be marked as such, and are not what its user types."""
    users = [message for message in turn if message.role == "user"]
    if not users:
        return None
    is_typed = all(message.is_typed for message in users)
    texts = [message.text for message in users]
    if is_typed and uses_tools:
        question = "?"
        texts = ["?"]
    chat = [{"role": "system", "content": message.text} for message in system]
    chat += [{"role": "user", "content": text} for text in texts]
    unmarked_in = ["system"] if is_typed else ["system", "user"]
    if has_tools or uses_tools:
        unmarked_in = []
    prompt = find_prompt(chat, question, unmarked_in=unmarked_in)
    if prompt is None and question:  # the prompt may word the question in another way
        prompt = find_prompt(chat, unmarked_in=unmarked_in)
    if prompt and texts == ["?"]:
        return replace(prompt, question=_question(users))
    return prompt


def _passages_of(prompt: Prompt | None) -> list[Passage]:
    """Return its passages, without the words that lead in to its question."""
    texts = prompt.passages if prompt else ()
    return [Passage(text) for text in texts if not (text.endswith(":") and is_speech(text))]


def _question(users: Sequence[Message]) -> str:
    return question_in(users[-1].text) if users else ""


def _history(turns: Sequence[Sequence[Message]]) -> list[dict[str, str]]:
    """Return the earlier questions, without the passages that they came with, and their answers."""
    said = []
    for turn in turns:
        for message in turn:
            if message.role == "user":
                said.append(("user", question_in(message.text)))
            elif message.role == "assistant":
                said.append(("assistant", message.text))
    history = history_of(said)
    return history[: len(history) // 2 * 2]


def _length(messages: Iterable[Message]) -> int:
    return sum(len(message.text) for message in messages)


def _bytes(passages: Iterable[Passage]) -> int:
    return sum(len(passage.page_content.encode(errors="replace")) for passage in passages)
