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
    """`work` gives one JSON value for each example. `setting` is all else that the values depend on."""
    keys = {each.key: digest([title, setting, each.key]) for each in examples}
    with open_cache() as cache:
        missing = [each for each in examples if cache.get(keys[each.key]) is None]
        missing.sort(key=lambda each: (len(each.context), each.context))  # alike in length, so batches pad little
        with progress_bar(title, len(missing)) as advance:
            for start in range(0, len(missing), _AT_ONCE):
                chunk = missing[start : start + _AT_ONCE]
                found = zip(chunk, work(chunk), strict=True)
                cache.put({keys[each.key]: json.dumps(value).encode() for each, value in found})
                advance(len(chunk))
        return [json.loads(cache.get(keys[each.key]) or b"") for each in examples]
