"""The ReAct form, in which an agent's tool calls and their results are plain text."""

import re
from collections.abc import Iterable, Iterator

from .messages import Message, ToolCall

_CALL = re.compile(r"^Action: *(\S.{0,200})\n+Action Input:(.*)", re.MULTILINE)
_OBSERVATION = "Observation: "
_STEP = re.compile(r"^(?=Thought: )", re.MULTILINE)
_ANSWER = re.compile(r"^Answer:\s*", re.MULTILINE)


def uses_react(messages: Iterable[Message]) -> bool:
    return any(message.role == "system" and "\nAction Input:" in message.text for message in messages)


def is_call(reply: str) -> bool:
    return bool(_CALL.search(reply))


def answer_in(reply: str) -> str:
    """Return a reply without the thought before its answer."""
    return _ANSWER.split(reply, maxsplit=1)[-1]


def with_answer(turn: str, answer: str) -> str:
    """Return a finished turn's calls and observations, with another answer in the place of its last step."""
    calls = [step for step in _STEP.split(turn)[:-1] if is_call(step)]
    return "".join([*calls, f"Thought: I can reply now.\nAnswer: {answer}"])


def unfolded(messages: Iterable[Message]) -> list[Message]:
    """Return the messages with each written call, and the observation after it, as a call and a tool's result."""
    result: list[Message] = []
    for message in messages:
        calls = result[-1].calls if result else ()
        if message.role == "assistant" and not message.calls:
            result += _steps(message)
        elif calls and message.role == "user" and message.text.startswith(_OBSERVATION):
            result.append(Message("tool", message.text.removeprefix(_OBSERVATION), tool=calls[0].name))
        else:
            result.append(message)
    return result


def _steps(message: Message) -> Iterator[Message]:
    """Yield a message's steps one by one. A memory keeps all those of a finished turn in one message."""
    if not is_call(message.text):
        yield message
        return
    steps = [step for step in _STEP.split(message.text) if step.strip()]
    for step in steps:
        call = _CALL.search(step)
        if call is None:
            yield Message("assistant", answer_in(step))
            continue
        name = call[1].strip()
        yield Message("assistant", calls=[ToolCall(None, name, call[2].strip())])
        observation = step[call.end() :].partition(f"\n{_OBSERVATION}")[2]
        if observation and step is not steps[-1]:  # in a last step, the model has made its observation up
            yield Message("tool", observation.strip(), tool=name)
