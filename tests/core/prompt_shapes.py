"""Prompts in the manner of real apps, with `{c}` for the passages and `{q}` for the question. All are invented."""

from llama_index.core.chat_engine import condense_plus_context, context
from llama_index.core.prompts import chat_prompts, default_prompts
from llama_index.core.query_engine import citation_query_engine

OWN = "It sank in 1432."  # what the model said earlier, or an example's answer
_EXAMPLE = f"Context: The Tern sank in 1432.\nQuestion: When did the Tern sink?\nAnswer: {OWN}"
_PIECES = "Use the pieces of context below to answer the user's question.\nIf you don't know the answer, say so."
CITING = (
    "### Task:\nReply from the context, and cite as [id] where a <source> tag has one "
    '(e.g., <source id="1">).\n\n### Guidelines:\n- Say so if you are unsure.\n\n'
    f'### Example of Citation:\nA reply with a source looks so:\n* "{OWN} [1]."\n\n'
    "### Output:\nGive a direct response.\n\n<context>\n{c}\n</context>\n"
)


def _theirs(template):
    slots = {"context_str": "{c}", "context_msg": "{c}", "query_str": "{q}", "existing_answer": OWN}
    return template.format(**slots)


#: A user's message, or a system message and a user's.
SHAPES = {
    "text qa": [_theirs(default_prompts.DEFAULT_TEXT_QA_PROMPT_TMPL)],
    "tree": [_theirs(default_prompts.DEFAULT_TREE_SUMMARIZE_TMPL)],
    "refine": [_theirs(default_prompts.DEFAULT_REFINE_PROMPT_TMPL)],
    "chat refine": [_theirs(chat_prompts.CHAT_REFINE_PROMPT_TMPL_MSGS[0].content)],
    "citation": [_theirs(citation_query_engine.CITATION_QA_TEMPLATE.template)],
    "citation refine": [_theirs(citation_query_engine.CITATION_REFINE_TEMPLATE.template)],
    "chat engine": [_theirs(context.DEFAULT_CONTEXT_TEMPLATE), "{q}"],
    "chat engine refine": [_theirs(context.DEFAULT_REFINE_TEMPLATE), "{q}"],
    "condensing": [_theirs(condense_plus_context.DEFAULT_CONTEXT_PROMPT_TEMPLATE), "{q}"],
    "condensing refine": [_theirs(condense_plus_context.DEFAULT_CONTEXT_REFINE_PROMPT_TEMPLATE), "{q}"],
    "stuffed": [_PIECES + "\n\n{c}\n\nQuestion: {q}\nHelpful Answer:"],
    "one rule": [_PIECES + "\n----------------\n{c}", "{q}"],
    "hub": ["You are an assistant. Keep the answer concise.\nQuestion: {q} \nContext: {c} \nAnswer:"],
    "lead-in": ["Answer the question based only on the following context:\n{c}\n\nQuestion: {q}\n"],
    "inline": ["You are a guide. Use this context: {c}", "{q}"],
    "asked in an order": ["Use the following context:\n\n{c}\n\n---\n\nAnswer the question from the above: {q}"],
    "with sources": [
        f"Write a final answer.\n\nQUESTION: When did it sink?\n=========\nContent: {OWN}\nSource: 1-pl\n=========\n"
        f"FINAL ANSWER: {OWN}\nSOURCES: 1-pl\n\n"
        "QUESTION: {q}\n=========\n{c}\n=========\nFINAL ANSWER:"
    ],
    "few-shot": [f"{_EXAMPLE}\n\n{_EXAMPLE}\n\n" + "Context: {c}\nQuestion: {q}\nAnswer:"],
    "examples apart": [f"Be brief.\n\nExamples:\n{_EXAMPLE}\n\n{_EXAMPLE}", "Context:\n{c}\n\nQuestion: {q}"],
    "examples last": ["Context:\n{c}\n\n" + f"Example:\nQ: When did it sink?\nA: {OWN}", "{q}"],
    "tagged examples": [f"<example>\n<context>{OWN}</context>\n</example>\n" + "<context>\n{c}\n</context>", "{q}"],
    "tags spoken of": ["Use what is in the <context> tags.\n<context>\n{c}\n</context>\n<user_query>{q}</user_query>"],
    "citing": [CITING, "{q}"],
    "citing, tagged question": [CITING + "\n<user_query>\n{q}\n</user_query>"],
    "citing, before the question": [CITING + "\n{q}"],
    "a sample element": [f'Sources come as, for example, <doc id="1">{OWN}</doc>.\n' + "<docs>\n{c}\n</docs>", "{q}"],
    "pasted history": ["Context:\n{c}\n\n" + f"Chat History:\nHuman: Hi?\nAI: {OWN}" + "\n\nQuestion: {q}\nAnswer:"],
    "history first": [f"Chat history:\nUser: Hi?\nAssistant: {OWN}" + "\n\nDocuments:\n{c}\n\nUser: {q}\nAssistant:"],
    "asked twice": ["Question: {q}\n\nContext:\n{c}\n\nQuestion: {q}\nAnswer:"],
    "quotes": ['Use the documents below.\n"""\n{c}\n"""\n\nQuestion: {q}'],
    "bold": ["**Context:**\n{c}\n\n**Question:** {q}\n\n**Answer:**"],
    "headings": ["### Instruction:\nBe brief.\n\n### Context:\n{c}\n\n### Question:\n{q}\n\n### Response:"],
    "windows": ["Context:\r\n-----\r\n{c}\r\n-----\r\nQuestion: {q}\r\nAnswer:"],
    "german": ["Beantworte die Frage anhand der folgenden Dokumente:\n{c}\n\nFrage: {q}\nAntwort:"],
    "spanish": ["Eres un asistente. Usa el siguiente contexto para responder:\n{c}", "{q}"],
    "russian": ["Ты помощник. Отвечай кратко.\n\nКонтекст:\n{c}\n\nВопрос: {q}\nОтвет:"],
    "chinese": ["已知信息：\n{c}\n\n根据上述已知信息，简洁地回答用户的问题。\n问题：{q}"],
}
