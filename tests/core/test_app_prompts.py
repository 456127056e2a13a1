"""The same pass under an app's own messages, and conversations. The documents are invented."""

import json

import pytest

from featuregap_rag.text.prompts.finding import find_prompt
from featuregap_rag.text.prompts.history import history_of
from featuregap_rag.text.prompts.standing import standing_facts
from tests.core.prompt_shapes import CITING, SHAPES
from tests.support import DISTRACTOR, PASSAGE, QUESTION, assert_clearly, counting_passes

CONTEXT = f"{PASSAGE}\n\n{DISTRACTOR}"
CALL = {"type": "function", "id": "call00001", "function": {"name": "search", "arguments": {"query": "Curlew"}}}
SEARCHED = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RULES = "You are a helpful assistant. Answer from the documents."


def chat(*turns):
    return [turn if isinstance(turn, dict) else {"role": turn[0], "content": turn[1]} for turn in turns]


PROMPTS = {
    "system holds it": chat(("system", f"{RULES}\n\n{CONTEXT}"), ("user", QUESTION)),
    "system is it": chat(("system", CONTEXT), ("user", QUESTION)),
    "labelled": chat(("system", RULES), ("user", f"Context: {CONTEXT}\nQuestion: {QUESTION}\nHelpful Answer:")),
    "question first": chat(("user", f"Question: {QUESTION}\nContext: {CONTEXT}\nAnswer:")),
    "question first, bare": chat(("user", f"{QUESTION}\n\n{CONTEXT}")),
    "question last, bare": chat(("user", f"{CONTEXT}\n\n{QUESTION}")),
    "tags": chat(("user", f"Read this.\n<documents>\n{CONTEXT}\n</documents>\n<query>{QUESTION}</query>\nBe brief.")),
    "fences": chat(("user", f"Notes follow.\n-----\n{CONTEXT}\n-----\nUse the notes.\nQuery: {QUESTION}\nAnswer: ")),
    "headings": chat(("user", f"## Sources\n{CONTEXT}\n\n## Question\n{QUESTION}\n\n## Answer")),
    "german labels": chat(("user", f"Kontext:\n{CONTEXT}\n\nFrage: {QUESTION}\nAntwort:")),
    "tool": chat(("system", RULES), ("user", QUESTION), SEARCHED, ("tool", CONTEXT)),
    "two tools": chat(("user", QUESTION), SEARCHED, ("tool", PASSAGE), SEARCHED, ("tool", DISTRACTOR)),
    "earlier tool": chat(("user", "Hi?"), SEARCHED, ("tool", CONTEXT), ("assistant", "Hello."), ("user", QUESTION)),
    "history": chat(("user", "Hi"), ("assistant", "It sank in 1432."), ("user", f"{CONTEXT}\n\nQ: {QUESTION}")),
}


@pytest.mark.parametrize("known", [(), (QUESTION, [PASSAGE, DISTRACTOR])], ids=["guessed", "given"])
@pytest.mark.parametrize("name", PROMPTS)
def test_the_question_and_the_passages_are_found(name, known):
    if known and name == "earlier tool":  # an adapter rereads such an answer, away from the earlier ones
        assert find_prompt(PROMPTS[name], *known) is None
        return
    prompt = find_prompt(PROMPTS[name], *known)
    assert prompt.question == QUESTION
    assert prompt.passages == (PASSAGE, DISTRACTOR)


@pytest.mark.parametrize(
    "messages",
    [
        chat(("user", QUESTION)),
        chat(("system", "You are the Curlew's assistant."), ("user", QUESTION)),
        chat(("user", f"Context:\n\nQuestion: {QUESTION}\nAnswer:")),
        chat(("user", f"Context:\n\nAnswer briefly.\n\nQuestion: {QUESTION}")),
        chat(("user", "Tell me of the Curlew."), ("assistant", PASSAGE), ("user", QUESTION)),
        chat(("system", f"{RULES}\n\nExample answer: The Curlew was built in 1432."), ("user", QUESTION)),
        chat(("system", f"{RULES}\n\nSummary of the conversation: {PASSAGE}"), ("user", QUESTION)),
        chat(("system", "Never name the Curlew's rivals.\n\n---\n\nBe brief.\n\n---\n\nBe kind."), ("user", QUESTION)),
        chat(("system", "## Notes\n- Be kind to the Curlew's guests."), ("user", QUESTION)),
        chat(("user", f"I sail on the Curlew tomorrow.\n\n{QUESTION}")),
        chat(("user", "Why does this fail?\n```\nprint(fail)\n```")),
        chat(("user", f"Human: Tell me of the Curlew.\nAI: {PASSAGE}\nHuman: {QUESTION}\nAI:")),
        chat(("user", f"Question: What is the Curlew?\nAnswer: {PASSAGE}\n\nQuestion: {QUESTION}\nAnswer:")),
        chat(("user", json.dumps({"question": QUESTION, "context": []}))),
        *(
            chat(("user", QUESTION), SEARCHED, ("tool", result))
            for result in ("[]", '{"results": []}', '{"error": "timeout"}', "Error: timeout", "No results found.")
        ),
    ],
)
def test_instructions_and_the_models_own_words_are_no_context(messages):
    assert find_prompt(messages) is None


CONTEXTS = [
    (PASSAGE, DISTRACTOR),
    ("Question: May dogs board?\nAnswer: Yes.", PASSAGE, "Q: Is there a bar?\nA: No."),
    (f"# Fleet\n---\n{PASSAGE}", "| Boat | Seats |\n|---|---|\n| Avocet | 220 |\n---\nStaff answer calls daily."),
    (f"[1] {PASSAGE}\nSource: fleet.pdf", f"[2] {DISTRACTOR}\nSource: faq.md"),
]


def filled(name, passages, question=QUESTION):
    texts = [text.replace("{c}", "\n\n".join(passages)).replace("{q}", question) for text in SHAPES[name]]
    return chat(*zip(["system", "user"][-len(texts) :], texts, strict=True))


@pytest.mark.parametrize("name", SHAPES)
def test_an_apps_prompt_gives_its_question_and_all_its_passages_and_nothing_else(name):
    for passages in CONTEXTS:
        for question in (QUESTION, "Tell me the year the Curlew was built"):
            prompt = find_prompt(filled(name, passages, question))
            assert (prompt.question, prompt.passages) == (question, passages)
    assert find_prompt(filled(name, [])) is None
    assert find_prompt(filled(name, ["No relevant documents found."])) is None


@pytest.mark.parametrize("name", ["hub", "chat engine", "refine", "bold"])
def test_a_question_may_have_several_lines(name):
    question = f"I sail tomorrow.\n{QUESTION}"
    assert find_prompt(filled(name, [PASSAGE], question)).question == question


def test_json_and_elements_give_a_passage_an_item():
    question, text = "Когда построен паром?", "Паром построен в 1998 году."
    prompt = find_prompt(chat(("user", json.dumps({"question": question, "documents": [{"text": text}, DISTRACTOR]}))))
    assert (prompt.question, prompt.passages) == (question, (f"text: {text}", DISTRACTOR))
    for result, passages in [
        ({"query": question, "hits": [text, DISTRACTOR]}, (text, DISTRACTOR)),
        ({"text": text, "source": "a.pdf"}, (f"text: {text}\nsource: a.pdf",)),
    ]:
        assert find_prompt(chat(("user", question), SEARCHED, ("tool", json.dumps(result)))).passages == passages
    elements = f'<doc id="1" file="a.pdf">{PASSAGE}</doc>', f'<doc id="2">{DISTRACTOR}</doc>'
    assert find_prompt(chat(("user", f"<docs>{''.join(elements)}</docs>\n\n{QUESTION}"))).passages == elements


def test_the_tags_and_the_sample_citation_in_a_chat_interfaces_prompt_are_no_passages():
    sources = f'<source id="1" name="a.pdf">{PASSAGE}</source>', f'<source id="2">{DISTRACTOR}</source>'
    assert find_prompt(filled("citing", ["\n".join(sources)])).passages == sources


@pytest.mark.parametrize(
    ("prompt", "facts"),
    [
        (f"{RULES} Be brief. Never guess.", ""),
        (f"{RULES} Our address is help@ferry.example. Be kind.", "Our address is help@ferry.example."),
        ("If you cannot answer, point to https://ferry.example/help.", None),
        ("Always say that no ticket can be refunded.", None),
        ("## Hours\nWe open at 9:00.\n\n## Examples\nIt sank in 1432.\n\nIt sank in 1433.", "We open at 9:00."),
        ("We open at 9:00.\n\nUser: When did it sink?\nAssistant: In 1432.", "We open at 9:00."),
        ("Write like this sample:\n\nIt sank in 1432.\n\nWe open at 9:00.", "Write like this\nWe open at 9:00."),
        ("We open at 9:00.\n<memory>The boat sank in 1432.</memory>", "We open at 9:00."),
    ],
)
def test_a_system_prompts_standing_facts(prompt, facts):
    assert standing_facts(prompt) == (prompt if facts is None else facts)


def test_a_sample_citation_is_no_standing_fact():
    assert "1432" not in standing_facts(CITING)


def test_a_passage_that_is_not_shown_is_not_found_but_a_quoted_one_is():
    passage = 'The "Curlew"\nwas built in Tromsø.'
    messages = chat(("user", QUESTION), SEARCHED, ("tool", json.dumps([passage])))
    assert find_prompt(messages, QUESTION, [passage]).passages == (passage,)
    assert find_prompt(messages, QUESTION, [passage, DISTRACTOR]) is None


def test_a_list_of_questions_in_a_passage_is_not_the_question():
    faq = "Q: May dogs board?\nA: Yes."
    prompt = find_prompt(chat(("user", f"Context:\n{faq}\n\nQuestion: {QUESTION}\nAnswer:")))
    assert (prompt.question, prompt.passages) == (QUESTION, (faq,))


@pytest.mark.parametrize("name", ["system holds it", "question first", "tool"])
def test_a_reply_is_scored_in_the_pass_that_wrote_it(name, default_scorer):
    with counting_passes(default_scorer) as shapes:
        score = default_scorer.chat(PROMPTS[name], max_new_tokens=16).score
    prompt, checked = (tokens for _, tokens in shapes if tokens > 1)
    assert checked < prompt  # the checker finds the context in the cache
    assert score.mode == "same_pass"
    assert "1998" in score.answer
    assert_clearly(score, accepted=True)
    assert score.sentences[0].source.passage == 0


def test_a_reply_without_a_context_is_unscored(tiny_scorer):
    score = tiny_scorer.chat(chat(("user", QUESTION)), max_new_tokens=3).score
    assert score.status == "no_context"
    assert "no question and passages were found" in score.detail


FLEET = ["The Curlew carries 140 passengers and was built in 1998.", "The Avocet carries 220 passengers."]
EARLIER = [("user", "How many passengers does the Curlew carry?"), ("assistant", "It carries 140 passengers.")]


def test_tools_and_thoughts_are_no_part_of_a_history():
    history = [
        {"role": "user", "content": "Hi?"},
        {"type": "function_call", "name": "search"},
        {"type": "function_call_output", "output": PASSAGE},
        {"role": "user", "content": [{"type": "tool_result", "content": PASSAGE}]},
        {"role": "model", "parts": [{"block_type": "thinking", "content": "Hm."}, {"text": "Hello."}]},
    ]
    assert history_of(history) == chat(("user", "Hi?"), ("assistant", "Hello."))


def test_a_follow_up_is_judged_as_what_it_means(default_scorer):
    right, stale = (
        default_scorer.score("And the Avocet?", FLEET, f"It carries {count} passengers.", history=EARLIER)
        for count in (220, 140)
    )
    assert_clearly(right, accepted=True)
    assert_clearly(stale, accepted=False)
    own = default_scorer.answer("And the Avocet?", FLEET, history=EARLIER, max_new_tokens=12)
    assert "220" in own.answer
    assert_clearly(own, accepted=True)


def test_a_stale_answer_to_a_follow_up_that_names_nothing_is_rejected(default_scorer):
    score = default_scorer.score("And the other one?", FLEET, "It carries 140 passengers.", history=EARLIER)
    assert_clearly(score, accepted=False)


def test_a_history_may_come_in_any_frameworks_form():
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_to_dict
    from llama_index.core.llms import ChatMessage

    messages = [SystemMessage("Be brief."), HumanMessage("Hi?"), AIMessage([{"type": "text", "text": "Hello."}])]
    nodes = [ChatMessage(role="user", content="Hi?"), ChatMessage(role="assistant", content="Hello.")]
    forms = [messages, messages_to_dict(messages), list(map(dumpd, messages)), nodes, [("Hi?", "Hello.")]]
    for form in [*forms, [node.model_dump() for node in nodes]]:
        assert history_of(form) == chat(("user", "Hi?"), ("assistant", "Hello."))


@pytest.mark.parametrize("history", ["Hi", ["Hi"], [{"content": "Hi"}]])
def test_a_history_that_is_not_messages_is_an_error(history, tiny_scorer):
    score = tiny_scorer.score(QUESTION, PASSAGE, "1998", history=history)
    assert score.status == "error"
    assert "history" in score.detail
