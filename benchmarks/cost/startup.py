"""How long the command takes to start: `python -m benchmarks.cost.startup`, on an idle machine."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = 256
ROUNDS = 9


def invented_row(day: int) -> dict[str, object]:
    passage = f"On day {day} boat {day % 23} left the quay in a light wind with many passengers. " * 8
    asked = {"question": f"Which boat left on day {day}?", "context": [passage] * 4}
    return asked | {"answer": f"Boat {day % 23 + day % 2}.", "correct": day % 2 == 0}


def run(arguments: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Run Python, and return its seconds of CPU, and by the clock."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.jsonl")
        rows.write_text("".join(json.dumps(invented_row(day)) + "\n" for day in range(ROWS)))
        # An installed package has its bytecode, so a first, untimed run writes that.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        command = ["-m", "featuregap_rag.calibrate.cli"]
        cases = {"Python alone": ["-c", ""], "`--help`": [*command, "--help"]}
        cases[f"`check` on {ROWS} rows"] = [*command, "check", str(rows)]
        print(f"| Median of {ROUNDS} runs | CPU, s | Clock, s |\n|---|---|---|")
        for name, arguments in cases.items():
            _, *timed = (run(arguments, environment) for _ in range(ROUNDS + 1))
            cpu, clock = map(statistics.median, zip(*timed, strict=True))
            print(f"| {name} | {cpu:.2f} | {clock:.2f} |")


if __name__ == "__main__":
    main()
