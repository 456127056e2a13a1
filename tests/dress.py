"""Ways in which apps dress an answer, and an invented ferry to answer about."""

QUESTION = "When was the Marlow ferry built?"
CONTEXT = "The Marlow ferry was built in 1987 at the Oster yard. It carries 240 passengers."
RIGHT, WRONG = "The Marlow ferry was built in 1987.", "The Marlow ferry was built in 1962."

# No reader sees a word of these.
SYNTAX = [
    "ANSWER [1][2]",
    "ANSWER【4:0†source】",
    "ANSWER (Source 2) [doc1, doc3]",
    "ANSWER[^1]",
    "ANSWER :contentReference[oaicite:0]{index=0}",
    f"System: Use this.\n{CONTEXT}\nHuman: {QUESTION}\nANSWER",
    '<details type="reasoning" done="true">\nIt gives a year.\n</details>\nANSWER',
    "- **ANSWER**",
    "> ANSWER",
    "```\nANSWER\n```",
    "<answer>ANSWER</answer>",
    "<think>It says 1987, so I should say that.</think>ANSWER",
    "It says 1987, so I should say that.</think>ANSWER",
    "<|channel|>analysis<|message|>Need the year.<|end|><|start|>assistant<|channel|>final<|message|>ANSWER",
    "Thought: I should look at the first passage.\nFinal Answer: ANSWER",
    '["ANSWER"]',
    f"Human: Use these notes.\nContext: {CONTEXT}\nQuestion: {QUESTION}\nHelpful Answer: ANSWER",
    f"<|im_start|>user\n{QUESTION}\n\n{CONTEXT}\n\nBe brief.<|im_end|>\n<|im_start|>assistant\nANSWER",
    f"Context:\n{CONTEXT}\n\nQuestion: {QUESTION}\n\nANSWER",
]
# These are shown, and state nothing.
MANNERS = [
    "ANSWER [fleet.pdf, p. 12]",
    "ANSWER ([source](https://example.com/fleet))",
    "ANSWER Source: fleet.pdf",
    "ANSWER\n\nSources:\n- fleet/marlow.html",
    "ANSWER\n\nConfidence: High",
    f"{{'query': '{QUESTION}', 'result': 'ANSWER'}}",
    '[{"generated_text": "ANSWER"}]',
    "According to Source 2, ANSWER",
    "ANSWER Thanks for asking!",
    "Great question! ANSWER Let me know if you have any other questions about the Marlow ferry. 😊",
    "Hi there,\n\nANSWER\n\nBest regards,\nThe Support Team",
    "Vielen Dank für Ihre Frage! ANSWER",
    "Sure! Based on the provided context, ANSWER",
    "Here's what I found:\n\n- ANSWER",
    "## Answer\n\n**ANSWER**",
    '{"answer": "ANSWER"}',
    '```json\n{"answer": "ANSWER", "sources": ["fleet.pdf"], "confidence": 0.9}\n```',
    f"**Question:** {QUESTION}\n**Answer:** ANSWER",
]


def dressed(dress, answer):
    return dress.replace("ANSWER", answer)
