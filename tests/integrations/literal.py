"""A backend with no model. It doubts a claim that has a number which the context lacks."""

import re

from featuregap_rag import Score
from featuregap_rag.backends.protocol import Backend, ChatRequest, ReadAhead, Reply, ScorerInfo, unscored
from featuregap_rag.score import ProbeLabel, Sentence
from featuregap_rag.text.prompts.prompt import Template
from featuregap_rag.text.sources import explained

LABEL = ProbeLabel(probe_id="literal", threshold=0.5, calibrated=False)
TEMPLATE = Template(messages=[{"role": "user", "content": "Context: {context}\n\nQuestion: {question}"}])
CLAIMS_NOTHING = re.compile(r"Hello!|Let me search\.")


class Ahead(ReadAhead):
    def __init__(self, request):
        self.request, self.text, self.is_cancelled = request, "", False

    def add(self, piece):
        self.text += piece

    def cancel(self):
        self.is_cancelled = True


class Literal(Backend):
    """Asked to write, it gives `writes`. With `dies`, it fails after the first word."""

    info = ScorerInfo(
        model="literal",
        window=4096,
        max_new_tokens=64,
        supports_tools=True,
        template=TEMPLATE,
        probes={"self": LABEL, "other": LABEL},
        any_prompt=True,
        needs_logprobs=True,
    )

    def __init__(self):
        self.writes, self.dies = "", False
        self.rereads, self.generations, self.aheads = [], [], []

    def run(self, requests):
        return [self._reply(request) for request in requests]

    def stream(self, request):
        for piece in re.findall(r"\s*\S+", self.writes):
            yield piece
            if self.dies:
                yield Reply(score=LABEL.unscored("error", "out of memory", "same_pass", piece))
                return
        yield self._reply(request)

    def read_ahead(self, request):
        self.aheads.append(Ahead(request))
        return self.aheads[-1]

    def _reply(self, request):
        if isinstance(request, ChatRequest):
            messages = [each.model_dump() for each in request.messages]
            self.generations.append(found := self.info.prompt_in(messages, request.question, request.context))
            if not found:
                return Reply(score=LABEL.unscored("no_context", "nothing was found", "same_pass", self.writes))
            return Reply(score=judged(found.question, found.passages, self.writes, "same_pass"))
        (self.generations if request.answer is None else self.rereads).append(request)
        if not request.context and request.answer and CLAIMS_NOTHING.fullmatch(request.answer):
            return unscored(self.info, request, "refused", "the reply claims nothing")
        if not request.context:
            return unscored(self.info, request, "no_context", "the context is empty")
        if request.answer is None:
            return Reply(score=judged(request.question, request.context, self.writes, "same_pass"))
        if not request.answer.strip():
            return unscored(self.info, request, "empty_answer", "the answer is empty")
        return Reply(score=judged(request.question, request.context, request.answer, "reread"))


def judged(question, passages, answer, mode="reread"):
    known = set(re.findall(r"\d\d+", " ".join(passages)))
    sentences = [
        Sentence(
            start=each.start(), end=each.end(), uncertainty=0.1 if known >= {*re.findall(r"\d\d+", each[0])} else 0.9
        )
        for each in re.finditer(r"\w[^.\n]*\w\.?", answer)
    ]
    worst = max(each.uncertainty for each in sentences)
    fields = {"uncertainty": worst, "accepted": worst < LABEL.threshold, "sentences": sentences}
    score = Score(answer=answer, status="scored", mode=mode, **fields, **LABEL.model_dump())
    return explained(score, question, passages)
