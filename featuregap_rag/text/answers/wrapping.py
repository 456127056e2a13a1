"""What stands around an answer and is not addressed to the reader: an echoed prompt, reasoning, and tags."""

import re

from ..passages import PASSAGE_SEPARATOR
from ..thinking import THINKING_TAG
from ..words import Span
from .excerpt import Excerpt

# An agent's notes to itself, and Ollama's command line. Under any other title, reasoning is there to be read.
_THOUGHT_LINES = re.compile(
    r"\A\s*(?:Thought:.*?^Final Answer:|Thinking\.\.\..*?done thinking\.)", re.DOTALL | re.MULTILINE
)
_CONTROL = re.compile(r"(?:<\|start\|>assistant|<\|\w{1,30}\|>|</s>|<end_of_turn>)(?!`)")
_TAG = re.compile(r"(?<!`)<(?P<closes>/?)(?P<name>[A-Za-z][\w-]{0,30})(?: [^<>]{0,200})?>")

_PROMPT_LABEL = re.compile(r"\b(?:context|question|query|documents?|system|human)\W{0,3}[:>]", re.IGNORECASE)
_CONTEXT_LABEL = re.compile(r"\b(?:context|documents?)\W{0,3}[:>]", re.IGNORECASE)
_ANSWER_CUE = re.compile(
    r"\b(?:answer|response|assistant|antwort|respuesta|réponse|ответ)\**\s?:\**|(?:回答|答案)[:：]|^(?:A|AI):"
    r"|\b(?:assistant|model)(?:<\|\w+\|>|\n)|<\|assistant\|>|\[/INST\]",
    re.IGNORECASE | re.MULTILINE,
)
_LONGEST_INSTRUCTION = 600  # characters between the last of the question and passages, and the answer
_ANCHOR = 60


def unwrapped(answer: str, question: str, context: str, prompt_end: str = "") -> Excerpt:
    """Return the answer without an echoed prompt, reasoning and control tokens.

    `prompt_end` is what the known prompt says after its question and context.
    """
    text = Excerpt.whole(answer)[_echo_end(answer, question.strip(), context, prompt_end.strip()) :]
    text = text.without(_reasoning(text.text)).without_matches(_THOUGHT_LINES).without_matches(_CONTROL)
    return text.strip()


def without_paired_tags(text: Excerpt) -> Excerpt:
    """Return the text without its HTML and XML tags.

    A tag that is never closed is a placeholder, such as `<key>`, and stays. So does one that holds a link.
    """
    tags = list(_TAG.finditer(text.text))
    closed = {"details", "ul", "ol", "div", *(tag["name"] for tag in tags if tag["closes"])}  # these span lines
    return text.without(tag.span() for tag in tags if tag["name"] in closed and "://" not in tag[0])


def _echo_end(answer: str, question: str, context: str, prompt_end: str) -> int:
    """Return where an echo of the prompt ends, or 0 if there is none.

    An echo holds the question and a passage word for word, and something that only a prompt has.
    """
    passage_ends = _passage_ends(answer, context)
    if not (question and passage_ends and question in answer):
        return 0
    question_end = answer.find(question) + len(question)
    first_end = min(passage_ends)
    if _ANSWER_CUE.search(answer, question_end, first_end) and not _CONTEXT_LABEL.search(answer, 0, first_end):
        return 0  # it repeats the question, answers, and then quotes a passage
    # The answer itself may quote a passage that the prompt left out or reworded, so a cue ends the search.
    first_cue = _ANSWER_CUE.search(answer, max(question_end, first_end))
    if first_cue:
        passage_ends = [end for end in passage_ends if end <= first_cue.start()]
    end = max(question_end, *passage_ends)
    if prompt_end and answer[end:].lstrip().startswith(prompt_end):
        end = answer.index(prompt_end, end) + len(prompt_end)
    elif not (first_cue or _PROMPT_LABEL.search(answer, 0, end)):
        return 0
    cue = _ANSWER_CUE.search(answer, end, end + _LONGEST_INSTRUCTION)
    # A number before the cue is more likely the answer's than the instruction's.
    if cue and not re.search(r"\d\d", answer[end : cue.start()]):
        return cue.end()
    return end


def _passage_ends(answer: str, context: str) -> list[int]:
    """Return the places in the answer at which a passage's last words end."""
    ends = []
    for passage in context.split(PASSAGE_SEPARATOR):
        tail = passage.strip()[-_ANCHOR:]
        if tail and tail in answer:
            ends.append(answer.index(tail) + len(tail))
    return ends


def _reasoning(text: str) -> list[Span]:
    """Return the spans of the text's reasoning.

    A template may open the block itself, so the first tag may be a closing one. A limit may cut the last block off.
    """
    spans: list[Span] = []
    opened = None
    for tag in THINKING_TAG.finditer(text):
        if tag["opens"]:
            opened = tag.start() if opened is None else opened
        elif opened is not None or not (spans or tag["details"]):
            spans.append((opened or 0, tag.end()))
            opened = None
    if opened is not None and not _CONTROL.sub("", text[spans[-1][1] if spans else 0 : opened]).strip():
        spans.append((opened, len(text)))
    return spans
