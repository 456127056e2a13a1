"""What the routes share: the scorer, the queue, the metrics and the log."""

import asyncio
import os
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from featuregap_rag import Score, Scorer
from featuregap_rag.log import Observers
from featuregap_rag.score import Writer
from featuregap_rag.text.passages import Context

from .gate import Queue


class Metrics:
    def __init__(self, queue: Queue) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("featuregap_requests", "POST requests", ["code"], registry=registry)
        self.seconds = Histogram("featuregap_seconds", "Time to score a request, waiting included", registry=registry)
        self.actions = Counter("featuregap_actions", "What the guard did", ["action"], registry=registry)
        self._scores = Counter("featuregap_scores", "Scores", ["status", "accepted"], registry=registry)
        tenths = [tenth / 10 for tenth in range(1, 11)]
        self._uncertainty = Histogram("featuregap_uncertainty", "Of scored answers", buckets=tenths, registry=registry)
        Gauge("featuregap_queue_rows", "Rows that wait or run", registry=registry).set_function(lambda: queue.rows)

    def count(self, score: Score) -> None:
        self._scores.labels(score.status, str(score.accepted).lower()).inc()
        if score.uncertainty is not None:
            self._uncertainty.observe(score.uncertainty)


class Service:
    def __init__(self, scorer: Scorer, max_queue: int, log: str | os.PathLike[str] | None) -> None:
        self.scorer, self.backend = scorer, scorer._backend
        self.queue = Queue(max_queue)
        self.metrics = Metrics(self.queue)
        self._log = None if log is None else Observers(log=log)

    async def note(self, question: str, context: Context, score: Score, writer: Writer, **more: Any) -> Score:
        self.metrics.count(score)
        if self._log:
            await asyncio.to_thread(self._log.tell, question, context, score, writer, **more)
        return score
