"""How often `featuregap drift` raises an alarm, on a probe's own set and on others: `python -m benchmarks.drift`."""

import random
from dataclasses import replace

from featuregap_rag import Score
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.calibrate.traffic.drift import find_drift
from featuregap_rag.probe.probe import Probe

from . import store
from .models import DEFAULT, examples_of, shipped
from .quality import probe_of
from .sets import MAIN_SETS, load

_LOGS, _ROWS = 25, 100


def logged(example: Example, probe: Probe) -> Row:
    contributions = probe.contributions(example.reading)
    scored = {"uncertainty": probe.uncertainty(contributions), "contributions": contributions}
    score = Score(answer=example.answer, status="scored", mode="same_pass", **scored, **probe.label.model_dump())
    return replace(example.row, answer=example.answer, score=score)


def main() -> None:
    traffic, found = {name: examples_of(DEFAULT, load(name, "test")) for name in MAIN_SETS}, []
    for fitted in MAIN_SETS:
        probe = probe_of(examples_of(DEFAULT, load(fitted, "calibration")), shipped(DEFAULT))
        for name, examples in traffic.items():
            rows = [logged(each, probe) for each in examples]
            logs = (random.Random(seed).sample(rows, _ROWS) for seed in range(_LOGS))
            alarms = sum(any(shift.has_moved for shift in find_drift(log, probe)) for log in logs)
            found.append({"fitted": fitted, "traffic": name, "logs": _LOGS, "alarms": alarms})
    store.save("drift", found)


if __name__ == "__main__":
    main()
