"""How the time for ugly text grows with its size: `python -m benchmarks.cost.ugly_inputs [NAME ...]`.

Each text is scored from log-probabilities, which needs no model, as the answer, the context and the question, at one
and at ten times its size. Linear work takes about ten times as long.
"""

import json
import random
import sys
import time
from collections.abc import Callable

from featuregap_rag import Scorer

SIZE = 4_000  # characters
MOST_GROWTH = 20
_LEAST_SECONDS = 0.25  # at ten times the size; below it, growth is noise
_PLAIN = {
    "question": "How much does the ferry cost?",
    "context": "The ferry costs 9 euros from 3 May. See https://ferry.example/fares or run `ferry --fares`.",
    "answer": "It costs $9 from 5 March. See https://ferry.example/prices, run `ferry --all` or call 020 7946 0123.",
}

Piece = Callable[[random.Random], str]

#: Each is an opening, and a piece that is repeated after it.
UGLY: dict[str, tuple[str, Piece]] = {
    "exclamations": ("", lambda chance: "!"),
    "spaces": ("a", lambda chance: " "),
    "blank lines in a fence": ("```\n", lambda chance: "\n"),
    "unpunctuated Chinese": ("", lambda chance: chr(chance.randrange(0x4E00, 0x6000))),
    "hex": ("", lambda chance: chance.choice("0123456789abcdef")),
    "digits": ("", lambda chance: chance.choice("0123456789")),
    "one word": ("", lambda chance: chance.choice("abcXYZ_")),
    "numbers": ("", lambda chance: f"{chance.randrange(1000):03} "),
    "dotted": ("", lambda chance: chance.choice(["a.", "1.", "a-", "a@"])),
    "quantities": ("", lambda chance: f"{chance.randrange(9999)} {chance.choice(['mg', 'kg', 'euros', '%'])}, "),
    "one sentence": ("", lambda chance: "".join(chance.choices("aeiklmnost", k=5)) + " "),
    "short sentences": ("", lambda chance: f"It is {chance.randrange(9999)}. "),
    "addresses": ("", lambda chance: f"https://ferry.example/{chance.randrange(9999)} "),
    "flags": ("", lambda chance: f"--a{chance.randrange(9999)} "),
    "open brackets": ("", lambda chance: chance.choice("[({")),
    "open links": ("", lambda chance: "[a]("),
    "links": ("", lambda chance: "[a](b) "),
    "citations": ("It is so ", lambda chance: f"[{chance.randrange(9)}]"),
    "emphasis": ("", lambda chance: chance.choice(["*a", "_b", "**", " "])),
    "backticks": ("", lambda chance: chance.choice(["`", "``", "a "])),
    "tags": ("", lambda chance: chance.choice(["<b>", "<think", "</i>", "<a "])),
    "quotation marks": ('{"a": ', lambda chance: chance.choice(['"', "'", "\\"])),
    "open objects": ("", lambda chance: '{"a": '),
    "nested quotations": ("", lambda chance: "> "),
    "list": ("", lambda chance: f"- item {chance.randrange(9999)}\n"),
    "table": (
        "| Boat | Seats |\n|---|---|\n",
        lambda chance: f"| B{chance.randrange(9999)} | {chance.randrange(99)} |\n",
    ),
    "records": ("[", lambda chance: json.dumps({"boat": chance.randrange(9999), "seats": chance.randrange(99)}) + ","),
    "broken characters": ("", lambda chance: chance.choice("\ufffd渡轮a")),
}


def ugly_text(name: str, size: int) -> str:
    """Return the same text of this kind and size each time."""
    chance = random.Random(name)
    opening, piece = UGLY[name]
    return (opening + "".join(piece(chance) for _ in range(size)))[:size] + " x"


def seconds_to_score(scorer: Scorer, role: str, text: str) -> float:
    """Return the processor's time for one score, with this text as its question, context or answer."""
    texts = _PLAIN | {role: text}
    answer = texts["answer"]
    logprobs = [{"token": answer[start : start + 4], "logprob": -1.0} for start in range(0, len(answer), 4)]
    start = time.process_time()
    scorer.score(texts["question"], texts["context"], answer, logprobs=logprobs)
    return time.process_time() - start


def main(names: list[str]) -> int:
    """Print each text's times, and return 1 if any grows too fast."""
    scorer = Scorer.from_logprobs()
    seconds_to_score(scorer, "context", "It costs 9 kg or 2 mg.")  # which imports what is loaded late
    too_slow = []
    print(f"| Seconds at {SIZE:,} and {10 * SIZE:,} characters | {' | '.join(_PLAIN)} |")
    for name in names or UGLY:
        cells = []
        for role in _PLAIN:
            small, large = (seconds_to_score(scorer, role, ugly_text(name, size)) for size in (SIZE, 10 * SIZE))
            cells.append(f"{small:.2f}, {large:.2f}")
            if large > max(MOST_GROWTH * small, _LEAST_SECONDS):
                too_slow.append(f"{name} as the {role}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"More than {MOST_GROWTH} times as long: {', '.join(too_slow) or 'none'}")
    return int(bool(too_slow))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
