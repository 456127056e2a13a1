"""What the routes share: the scorer, the queue, the metrics and the log."""

import asyncio
import os
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from featuregap_rag import Policy, Score, Scorer
from featuregap_rag.score import Writer
from featuregap_rag.text.passages import Context

from ..draft import Setup
from .gate import Queue


class Metrics:
    def __init__(self, queue: Queue) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        self.requests = Counter("featuregap_requests", "POST requests", ["code"], registry=registry)
        self.seconds = Histogram("featuregap_seconds", "Time to score a request, waiting included", registry=registry)
        self.actions = Counter("featuregap_actions", "What the guard did", ["action"], registry=registry)
        self._scores = Counter("featuregap_scores", "Scores", ["status", "accepted"], registry=registry)
        tenths = [tenth / 10 for tenth in range(1, 11)]
        self._uncertainty = Histogram("featuregap_uncertainty", "Of scored answers", buckets=tenths, registry=registry)
        self.dropped = Gauge("featuregap_dropped", "Answers that found the background queue full", registry=registry)
        Gauge("featuregap_queue_rows", "Rows that wait or run", registry=registry).set_function(lambda: queue.rows)

    def count(self, score: Score) -> None:
        self._scores.labels(score.status, str(score.accepted).lower()).inc()
        if score.uncertainty is not None:
            self._uncertainty.observe(score.uncertainty)


class Service:
    def __init__(
        self,
        scorer: Scorer,
        max_queue: int,
        policy: Policy | None,
        log: str | os.PathLike[str] | None,
        background: bool,
        sample: float,
    ) -> None:
        self.scorer = scorer
        self.backend = scorer._backend
        self.queue = Queue(max_queue)
        self.metrics = Metrics(self.queue)
        guards = policy is not None
        self.setup = Setup(scorer, policy, self.metrics.count, log, guards=guards, background=background, sample=sample)
        self.metrics.dropped.set_function(lambda: self.setup.background.dropped)

    async def note(self, question: str, context: Context, score: Score, writer: Writer, **more: Any) -> Score:
        """Count and log a score of the scoring routes, and return it."""
        await asyncio.to_thread(self.setup.observers.tell, question, context, score, writer, **more)
        return score
