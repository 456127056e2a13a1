"""The backend that runs no model. It must not import torch."""

from collections.abc import Iterator, Sequence

from ..probe.choice import choose_probes
from ..probe.fingerprint import LOGPROBS, NO_MODEL
from ..probe.probe import Probe
from .logprob_reading import read_logprobs
from .protocol import Backend, ChatRequest, Reply, Request, ScorerInfo, unscored
from .responder import Responder

_WINDOW = 500_000  # tokens in the most characters that are read


class LogprobBackend(Backend):
    def __init__(self, probe: Probe | None) -> None:
        probes = choose_probes(LOGPROBS, NO_MODEL, probe, "auto")
        self._info = ScorerInfo(
            model=LOGPROBS,
            window=_WINDOW,
            max_new_tokens=probes["self"].info.max_new_tokens,
            supports_tools=False,
            template=probes["self"].info.template,
            probes={writer: chosen.label for writer, chosen in probes.items()},
            needs_logprobs=True,
        )
        self._responder = Responder(probes, self._info)

    @property
    def info(self) -> ScorerInfo:
        return self._info

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        return [self._reply(request) for request in requests]

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        yield self._reply(request)

    def _reply(self, request: Request | ChatRequest) -> Reply:
        if isinstance(request, ChatRequest):
            return unscored(self._info, request, "error", "a scorer from log-probabilities has no model to write with")
        task = self._responder.task(request)
        return self._responder.reply(request, task, read_logprobs(task))
