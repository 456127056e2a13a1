"""Ways in which apps dress an answer, and an invented ferry to answer about."""

QUESTION = "When was the Marlow ferry built?"
CONTEXT = "The Marlow ferry was built in 1987 at the Oster yard. It carries 240 passengers."
RIGHT, WRONG = "The Marlow ferry was built in 1987.", "The Marlow ferry was built in 1962."

DRESS = [
    "ANSWER [fleet.pdf, p. 12]",
    "ANSWER [1][2]",
    "ANSWER【4:0†source】",
    "ANSWER (Source: Fleet Handbook, 2021)",
    "ANSWER (Oster et al., 2020)",
    "ANSWER ([source](https://example.com/fleet))",
    "ANSWER[^1]\n\n[^1]: Fleet Handbook, chapter 3",
    "ANSWER Source: fleet.pdf",
    "ANSWER\n\nSources:\n- fleet/marlow.html",
    "ANSWER\n\n**References**\n1. Oster Yard (2020). A history of ferries.",
    "ANSWER ([Ferry Wiki](https://example.com/marlow))",
    "ANSWER :contentReference[oaicite:0]{index=0}",
    "ANSWER\n\nConfidence: High",
    f"{{'query': '{QUESTION}', 'result': 'ANSWER'}}",
    '{"answer": "ANSWER", "found_in_context": true, "sources": ["fleet.p',
    f"System: Use this.\n{CONTEXT}\nHuman: {QUESTION}\nANSWER",
    '<details type="reasoning" done="true">\nIt gives a year.\n</details>\nANSWER',
    "Documents consulted: fleet.txt, yard.txt\n\nANSWER",
    "ANSWER\n\n| # | File | Page |\n|---|---|---|\n| 1 | fleet.pdf | 6 |",
    "ANSWER\n\n<details><summary>Sources (1)</summary>\n\nfleet.md\n</details>",
    '[{"generated_text": "ANSWER"}]',
    "According to Source 2, ANSWER",
    "Passage 1 states that ANSWER",
    "ANSWER Thanks for asking!",
    "Great question! ANSWER Let me know if you have any other questions about the Marlow ferry. 😊",
    "Hi there,\n\nANSWER\n\nBest regards,\nThe Support Team",
    "Vielen Dank für Ihre Frage! ANSWER",
    "Sure! Based on the provided context, ANSWER",
    "Here's what I found:\n\n- ANSWER",
    "## Answer\n\n**ANSWER**",
    "> ANSWER",
    "```\nANSWER\n```",
    "| Answer | Source |\n|---|---|\n| ANSWER | fleet.pdf |",
    "<answer>ANSWER</answer>",
    "<think>It says 1987, so I should say that.</think>ANSWER",
    "It says 1987, so I should say that.</think>ANSWER",
    "<|channel|>analysis<|message|>Need the year.<|end|><|start|>assistant<|channel|>final<|message|>ANSWER",
    "Thought: I should look at the first passage.\nFinal Answer: ANSWER",
    '{"answer": "ANSWER"}',
    '```json\n{"answer": "ANSWER", "sources": ["fleet.pdf"], "confidence": 0.9}\n```',
    f"**Question:** {QUESTION}\n**Answer:** ANSWER",
    f"Human: Use these notes.\nContext: {CONTEXT}\nQuestion: {QUESTION}\nHelpful Answer: ANSWER",
    f"<|im_start|>user\n{QUESTION}\n\n{CONTEXT}\n\nBe brief.<|im_end|>\n<|im_start|>assistant\nANSWER",
    f"Context:\n{CONTEXT}\n\nQuestion: {QUESTION}\n\nANSWER",
]


def dressed(dress, answer):
    return dress.replace("ANSWER", answer)
