"""Addresses, names in code, quantities and dates, checked with no model."""

import re
from dataclasses import replace

import pytest
from scipy.special import expit

from featuregap_rag import Scorer
from featuregap_rag.backends.logprob_reading import read_logprobs
from featuregap_rag.engine.task import Task
from featuregap_rag.probe.choice import choose_probes
from featuregap_rag.probe.fingerprint import LOGPROBS, NO_MODEL
from featuregap_rag.signals.exact import all_findings
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.exact.findings import CERTAIN
from featuregap_rag.text.logprobs import logprobs_of
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

PLAIN = "The museum opens at nine."
DOCS = (
    "Set `MOTH_CACHE=1`, or run `moth sync --dry-run`. Pass `retry_limit=` to `moth.Client`. "
    "See https://www.moth.example/docs/cache/ or write to help@moth.example. "
    "The API is at https://api.moth.example/v2; call GET /jobs. Phone: +44 20 7946 0123."
)


def findings(context, answer, question="What now?"):
    found = all_findings(split_claims(answer, question, context).claims, question, context)
    return [(answer[slice(*finding.span)], finding.weight >= CERTAIN) for finding in found]


def tokens(text):
    return [{"token": token, "logprob": -0.05} for token in re.findall(r"\s*(?:\w+|\W)", text)]


def score(context, answer, question="How do I turn on the cache?", **options):
    return Scorer.from_logprobs().score(question, context, answer, logprobs=tokens(answer), **options)


@pytest.mark.parametrize(
    ("context", "answer", "words"),
    [
        (DOCS, "Get it from https://moth-help.example/get.", "https://moth-help.example/get"),
        (DOCS, "Open [the guide](https://moth.example/docs/speed).", "https://moth.example/docs/speed"),
        (PLAIN, "Book on [our site](https://tickets.example/book).", "https://tickets.example/book"),
        (PLAIN, "Book at www.tickets.example, please.", "www.tickets.example"),
        (PLAIN, "请访问https://tickets.example/book购票。", "https://tickets.example/book"),
        (PLAIN, "Book here:\n\nhttps://tickets.example/book", "https://tickets.example/book"),
        (DOCS, "Write to **billing@moth.example**.", "billing@moth.example"),
        (DOCS, "Call 020 7946 0999.", "020 7946 0999"),
        (DOCS, "Call (212) 555-0147.", "(212) 555-0147"),
        (DOCS, "Run `moth sync --cache`.", "--cache"),
        (DOCS, "```sh\nmoth sync --dry-run --turbo\n```", "--turbo"),
        (DOCS, "Set `MOTH_TURBO=1`.", "MOTH_TURBO"),
        (DOCS, "Use `moth.Client(max_tries=3)`.", "max_tries"),
        ("Take 75 mcg a day.", "Take 75 milligrams a day.", "75 milligrams"),
        ("The trail is 12 km long.", "It is a 12-mile trail.", "12-mile"),
        ("Bake at 180 °C.", "Bake at 180°F.", "180°F"),
        ('{"size_mb": 25}', "The limit is 25 GB.", "25 GB"),
        ("Das Paket wiegt 2,5 kg und ist nicht groß.", "Das Paket wiegt 2,5 Gramm.", "2,5 Gramm"),
        ("这条步道全长12公里。", "全长12米。", "12米"),
        ("It costs 240 euros.", "It costs £240.", "£240"),
        ('{"price": 240, "currency": "EUR"}', "It costs 240 dollars.", "240 dollars"),
        ("In the survey 14 staff agreed, of 52.", "In the survey, 14% of staff agreed.", "14%"),
        ("In all, 14 percent of staff agreed.", "In all, 14 staff agreed.", "14"),
        ("Store the samples at -18 °C.", "Store the samples at 18 °C.", "18 °C"),
        ('{"change": -2.8}', "It went up by 2.8%.", "2.8%"),
        ("| Corva | +1.4% |", "Corva fell 1.4%.", "1.4%"),
        ('{"due": "2027-03-09"}', "It is due on the 3rd of September.", "3rd of September"),
        ("Die Frist endet am 04.11.2027 und nicht später.", "Sie endet am 11. April.", "11. April"),
    ],
)
def test_a_certain_fault_is_found_with_its_words(context, answer, words):
    certain = [found for found, is_certain in findings(context, answer) if is_certain]
    assert certain == [words]


@pytest.mark.parametrize(
    ("context", "answer"),
    [
        (DOCS, "See <https://moth.example/docs/cache#top>, [the docs](http://moth.example/docs) or moth.example."),
        (DOCS, "Fetch https://api.moth.example/v2/jobs?page=2, or write to Help@Moth.example."),
        ('{"url": "https:\\/\\/moth.example\\/a"}', "It is at https://moth.example/a."),
        (DOCS, "Point it at https://example.com/hook, http://localhost:8000 or https://your-site.dev/hook."),
        (DOCS, "Call 020 7946 0123, or +44 (0)20 7946-0123 from abroad."),
        (DOCS + " It cost 1,250,000.", "Order 2024-118-5512 of 03-09-2027 came to 1 250 000, in ASP.NET and setup.py."),
        (DOCS, "Run `moth sync --no-dry-run` or `moth --help` -- it is quick."),
        (DOCS, "```python\nMAX_TRIES = 3\njob_client = moth.Client(retry_limit=MAX_TRIES or YOUR_LIMIT)\n```"),
        ("Take 75 mcg a day.", "Take 75 µg, or 75 micrograms, a day."),
        ("Take 500 mg with 1 l of water. A box weighs 0.5 kg.", "Take 0.5 g."),
        ("Bookings last 1 hour, and open 60 days ahead.", "They last 60 minutes."),
        ("| Dose (mg) | 75 |\nAn older one had 75 mcg.", "Take 75 mg."),
        ("It costs CAD 240, and the bag weighs 20 kg.", "It costs $240."),
        ("It costs £20.", "It costs 20 pounds."),
        ("Of 100 staff, 14 staff agreed.", "So 14% of staff agreed."),
        ("The balance is -520 euros.", "The account is overdrawn by 520 euros."),
        ("Open 9 -17 daily, in room B-12.\n-40 seats", "Open 9 to 17 daily, in room 12. 40 seats."),
        ('{"change": -2.8}', "It fell 2.8%, and did not go up."),
        ("It opens on 2027-03-09 and closes on 3 September.", "It closes on September 3."),
        ("It is due 03/09/2027.", "It is due on 3 September."),
    ],
)
def test_the_same_thing_in_another_form_is_no_fault(context, answer):
    assert findings(context, answer) == []


@pytest.mark.parametrize(
    ("context", "answer", "words"),
    [
        (PLAIN, "It opens at nine. [Guide](https://museum.example/a)", "https://museum.example/a"),
        (PLAIN, "According to [the guide](https://museum.example/a), it opens at nine.", "https://museum.example/a"),
        (PLAIN, "It opens at nine.\n\nSources:\n- https://museum.example/a", "https://museum.example/a"),
        (PLAIN, "See [the hours](https://museum.example/a).", "https://museum.example/a"),
        (PLAIN, "It opens at nine [source](https://museum.example/a).", "https://museum.example/a"),
        (PLAIN, "It opens at nine ([hours](https://museum.example/a)).", "https://museum.example/a"),
        (PLAIN, "It opens at nine.\n\nSource: hours.pdf", "hours.pdf"),
        (DOCS, "Run `pip install --upgrade moth`.", "--upgrade"),
        (DOCS, "Put it in `mothrc.toml`.", "mothrc.toml"),
        ("Any option can be set as MOTH_<OPTION>.", "Set `MOTH_COLOUR`.", "MOTH_COLOUR"),
        ('{"balance": -520}', "The balance is 520.", "520"),
    ],
)
def test_what_may_be_right_only_weighs(context, answer, words):
    assert findings(context, answer) == [(words, False)]


def test_a_certain_fault_rejects_the_answer_and_only_its_own_claim():
    answer = "Set `MOTH_CACHE=1`. See https://moth.example/docs/speed."
    found = score(DOCS, answer)
    right, wrong = found.sentences
    assert not found.accepted
    assert found.uncertainty >= 0.95 - 1e-9
    assert found.contributions["exact"] >= CERTAIN
    assert (wrong.uncertainty, right.reason) == (found.uncertainty, None)
    assert right.uncertainty < found.threshold
    assert "https://moth.example/docs/speed" in wrong.reason
    assert "https://moth.example/docs/speed" in [answer[start:end] for start, end in wrong.doubtful]
    assert "speed" not in str(found.as_metadata("Sorry."))


def test_a_citation_of_an_unseen_file_is_marked_and_shown():
    answer = "The museum opens at nine.\n\nSource: hours.pdf"
    found = score(PLAIN, answer, "When does the museum open?")
    assert found.accepted
    assert 0 < found.contributions["exact"] < 1
    assert "hours.pdf" in found.sentences[-1].reason


def test_what_the_user_said_is_evidence_and_what_the_assistant_said_is_not():
    answer = "Your mail went to kim@post.example."
    for role, is_found in (("user", True), ("assistant", False)):
        history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello"}]
        history[role == "assistant"]["content"] = "It is kim@post.example."
        assert ("exact" not in score(PLAIN, answer, history=history).contributions) == is_found


def test_a_refusal_that_sends_the_reader_to_an_invented_address_is_rejected():
    refusal = "I couldn't find that in the documents. Please contact {}."
    assert score(DOCS, refusal.format("support")).status == "refused"
    found = score(DOCS, refusal.format("sales@moth.example"))
    assert (found.status, found.accepted) == ("scored", False)


def test_evaluation_sees_the_scores_of_the_run_time():
    probe = choose_probes(LOGPROBS, NO_MODEL, None, "auto")["other"]
    answers = ["Set `MOTH_CACHE=1`.", "Set `MOTH_TURBO=1`.", "Set `MOTH_CACHE=1` in `mothrc.toml`."]
    task = Task(DEFAULT_TEMPLATE.fill("How do I turn on the cache?", DOCS), tuple(probe.sources), reads="claims")
    tasks = [replace(task, answer=answer, logprobs=logprobs_of(tokens(answer))) for answer in answers]
    evaluated = expit(probe.linear.logits([read_logprobs(task).reading for task in tasks]))
    assert evaluated == pytest.approx([score(DOCS, answer).uncertainty for answer in answers], abs=1e-5)


def test_a_models_probe_rejects_an_invented_address(tiny_folder, tiny_probe):
    found = Scorer.load(tiny_folder, tiny_probe).score("Where?", PLAIN, "It opens at nine. Write to a@b.example.")
    assert not found.accepted
    assert found.contributions["exact"] >= CERTAIN
    assert "a@b.example" in found.sentences[-1].reason


BOATS = "The Curlew was built in 1998 and carries 140 passengers. The Avocet, built in 2021, carries 220 passengers."


@pytest.mark.parametrize(
    ("context", "answer", "right", "wrong"),
    [
        (BOATS, "The Avocet carries {} passengers.", "220", "140"),
        (BOATS, "The Avocet was built in {}.", "2021", "1998"),
        ("| Pier | Berths |\n|---|---|\n| Eel | 9 |\n| Gull | 4 |", "Gull has {} berths.", "4", "9"),
        ('[{"pier": "Eel", "berths": 9}, {"pier": "Gull", "berths": 4}]', "Gull has {} berths.", "4", "9"),
    ],
)
def test_a_neighbours_number_is_rejected(context, answer, right, wrong):
    assert findings(context, answer.format(right)) == []
    assert [words for words, _ in findings(context, answer.format(wrong))] == [wrong]


def test_numbers_that_are_compared_are_no_neighbours():
    assert findings(BOATS, "The Avocet carries 220 passengers, against 140 passengers before.") == []


def test_a_changed_number_weighs_unless_the_question_gives_figures():
    assert findings(BOATS, "The Avocet carries 260 passengers.") == [("260", False)]
    assert findings(BOATS, "The Avocet carries 660 passengers.", "How many in 3 trips?") == []


HUTS = "The north hut has 34 beds, and the south hut 18. A night costs €22.50, or 10% less for members."


@pytest.mark.parametrize("figure", ["52", "16", "€45", "€20.25", "65%", "€405"])
def test_a_figure_that_follows_from_the_evidence_is_no_fault(figure):
    assert findings(HUTS, f"That comes to {figure}.") == []


@pytest.mark.parametrize(
    ("context", "figure"),
    [
        ("The north hut has 34 beds, and the south hut 18.", "65"),
        ('{"weight_kg": 2317.5}', "2,137.5"),
        ("It sold 4.1M copies.", "410,000"),
    ],
)
def test_a_figure_that_does_not_follow_weighs(context, figure):
    assert findings(context, f"That comes to {figure}.") == [(figure, False)]


def test_a_figure_may_follow_from_the_question_and_from_earlier_claims():
    answer = "Thirteen nights cost €292.50. Members pay €263.25."
    assert findings(HUTS, answer, "What do 13 nights cost?") == []
    assert findings(HUTS, "Members pay €263.25.", "What do 13 nights cost?") == [("263.25", False)]
