"""The labels, tags and wording by which apps mark the parts of a prompt."""

import re

from ..words import Span

_QUESTION = (
    r"(?:the )?(?:(?:user|customer|original|current|follow[ -]up|my)(?:'s)? )?"
    r"(?:question|query|q|frage|pregunta|вопрос|(?:用户)?问题)(?: is(?: as follows)?)?"
)
_SURELY_CONTEXT = r"context[oe]?|kontext|контекст\w{0,2}|knowledge(?: base)?|上下文|已知信息|参考资料"
_CONTEXT = (
    rf"{_SURELY_CONTEXT}|documents?|passages?|sources?|excerpts?|notes|results|information"
    r"|quellen|dokumente|documentos|fuentes|документы|资料"
)
_ANSWER = r"(?:\w+ )?(?:answer|response)|a|ai|assistant|antwort|respuesta|réponse|ответ|回答|答案"
_EXAMPLE = r"(?:\w+ ){0,3}(?:examples?|beispiele?|ejemplos?|примеры?|示例)(?: \d+)?"
_HISTORY = (
    r"(?:chat|conversation)[ _]history|(?:previous|current) conversation|conversation so far"
    r"|(?:chat|conversation) summary|summary of (?:\w+ ){0,2}(?:conversation|chat)(?: \w+){0,2}"
    r"|chatverlauf|historial(?: del? \w+)?|история диалога|对话历史|历史对话"
)


def _tagged(name: str) -> re.Pattern[str]:
    """Return a pattern for an opening tag of this name, unless an instruction only speaks of it."""
    return re.compile(rf"<({name})(?: [^<>]{{0,400}})?>(?!(?:</\w+>)? (?:XML )?tags?\b)", re.IGNORECASE)


def _labelled(name: str) -> str:
    """Return a pattern for a label or heading of this name at the start of a line, such as "Context:"."""
    return rf"(?im:^(?:[*\[ ]{{0,12}}(?:{name})[*\]]{{0,2}} ?[:：]\**|#+ (?:{name})(?::|[ \r]*$)))"


QUESTION_TAG = _tagged(r"\w{0,9}(?:question|query)")
CONTEXT_TAG = _tagged(rf"\w{{0,12}}(?:{_CONTEXT}|docs?|result|chunk)")
ASIDE_TAG = _tagged(r"examples?|(?:\w{1,12}_)?history|conversation|memory")
CLOSING_TAG = re.compile(r"</(\w{1,30})>")
SPOKEN_OF = re.compile(r"(?i)\b(?:e\.g|example|for instance|such as|like(?: this)?)\b[.,:\s`\"'(]{0,6}\Z")
QUESTION_LABEL = re.compile(_labelled(_QUESTION))
#: A speaker, or an instruction that ends the message with the question.
LOOSE_QUESTION_LABEL = re.compile(
    _labelled("human|user") + r"|(?im:^[^\n:]{0,120}\b(?:question|query)\b[^\n:]{0,40}:(?= \S.*\s*\Z))"
)
CONTEXT_LABEL = re.compile(
    _labelled(rf"(?:\w+ ){{0,2}}(?:{_CONTEXT})")
    + rf"|(?im:^.{{0,400}}\b(?:following|these|this|here|below|provided|folgenden?|siguientes?|следующ\w+) "
    rf"[\w ]{{0,30}}\b(?:{_CONTEXT})\b[^\n:.]{{0,60}}:)"
)
SURELY_CONTEXT = re.compile(_SURELY_CONTEXT, re.IGNORECASE)
ABOUT_CONTEXT = re.compile(_CONTEXT, re.IGNORECASE)
#: The key of a JSON field that holds passages.
CONTEXT_KEY = re.compile(f"{_CONTEXT}|docs|chunks|hits|matches", re.IGNORECASE)
ANSWER_LABEL = re.compile(_labelled(_ANSWER))
CUE = re.compile(_labelled(rf"{_ANSWER}|(?:\w+ )?(?:instructions?|rules)"))
EXAMPLE_LABEL = re.compile(_labelled(_EXAMPLE) + r"|(?i:\bfor example:(?=\r?\n))")
SAMPLE_LABEL = re.compile(
    _labelled(r"(?:example|sample)s? (?:of )?(?:\w+ ){0,2}(?:answer|response|reply|replie|citation)s?")
)
OWN_WORDS = re.compile(_labelled(rf"{_HISTORY}|(?:[\w']+ ){{0,8}}(?:existing|original|previous|draft) answer"))
REPLY_LABEL = re.compile(_labelled("ai|assistant"))
FENCE = re.compile(r'(?m:^ *(?:-{3,}|={3,}|"{3}|`{3})[ \r]*$)')
OPENING = re.compile(f"{CONTEXT_LABEL.pattern}|{FENCE.pattern}|(?i:{CONTEXT_TAG.pattern})")
PARAGRAPH = re.compile(r"\S.*(?:\n *\S.*)*")

#: It tells the model who it is or how to answer.
INSTRUCTION = re.compile(
    r"(?is)\W{0,9}(?:you(?: are|'re) (?:an?|the|(?-i:[A-Z]\w*))\b|your (?:task|job)|du bist|eres\b|ты\b|你是|请)"
    r"|(?:.{0,400}(?:[.,] |\n\W{0,4}|\b(?:please|and|only|always|you) )|\W{0,9})"
    r"(?:answer|reply|respond|cite|beantworte|antworte|responde|ответь|отвечай)\b(?!\**:| to\b)"
    r"|.{0,400}\b(?:(?:give|provide|write) an? (?:\w+ )?answer|know the answer|your (?:answer|response)"
    r"|(?:answer|beantworten|responder) (?:the|this|their|a la|la) [\w' ]{0,20}(?:question|query|pregunta))"
    r"|.{0,200}回答(?![:：])"
)
#: It gives an order, or is a user's own story. A passage may read so too, so this alone removes nothing.
SPEECH = re.compile(
    r"(?i)(?:#.*\s+|[\w ]{0,30}:\s*\n)?[\W\d]{0,9}(?:(?:you|your|be|use|read|keep|never|always|only|do not|don't|please"
    r"|(?:if|when) (?:you|asked|unsure|the user|the context)|help|avoid|refer|act|given the|based on|the user|today is"
    r"|the assistant|(?:this|the following) is a (?:\w+ )?(?:chat|conversation)|i(?=[ '’])|my|hi|hello|thanks?|sei"
    r"|nutze|verwende|wenn du|ich|hallo|(?-i:Usa)|utiliza|nunca|si no|hola|используй|если ты|будь|вы|я|привет)\b"
    r"|不要|如果|我|你|```)"
)
NOTHING_FOUND = re.compile(
    r"(?i)\W*(?:none|null|n/a|empty(?: response)?|error\b[^\n]{0,300}(?:\n.{0,80})?"
    rf"|no (?:\w+ ){{0,2}}(?:{_CONTEXT}|matches)(?: \w+){{0,8}}"
    rf"|(?:no (?:\w+ ){{0,2}}(?:{_CONTEXT}|matches)|nothing) (?:w(?:as|ere) )?(?:found|match\w*|for)\b.{{0,200}}"
    r")?\W{0,9}"
)


def trimmed(text: str, start: int, end: int) -> Span:
    """Return the span without the white space at either end."""
    piece = text[start : max(start, end)]
    return start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
