"""Keeps each item's result in the product's cache, so that a stopped run goes on where it was."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from featuregap_rag.calibrate.progress import progress_bar
from featuregap_rag.calibrate.readings.cache import open_cache
from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.probe.fingerprint import digest

_AT_ONCE = 36


def remembered(
    title: str, setting: object, examples: Sequence[Example], work: Callable[[Sequence[Example]], Sequence[Any]]
) -> list[Any]:
    """Return the JSON value that `work` gives for each example. `setting` is all else that the values depend on."""
    keys = {example.key: digest([title, setting, example.key]) for example in examples}
    with open_cache() as cache:
        missing = [example for example in examples if cache.get(keys[example.key]) is None]
        missing.sort(
            key=lambda example: (len(example.context), example.context)
        )  # alike in length, so batches pad little
        with progress_bar(title, len(missing)) as advance:
            for start in range(0, len(missing), _AT_ONCE):
                chunk = missing[start : start + _AT_ONCE]
                found = zip(chunk, work(chunk), strict=True)
                cache.put({keys[example.key]: json.dumps(value).encode() for example, value in found})
                advance(len(chunk))
        return [json.loads(cache.get(keys[example.key]) or b"") for example in examples]
