"""Tells retrieved nodes from those in which an engine passes a model's answer on to its next step."""

from collections.abc import Iterable
from typing import Any, get_args

from llama_index.core.base.response.schema import RESPONSE_TYPE
from llama_index.core.schema import Document, NodeWithScore, TextNode

RESPONSES = get_args(RESPONSE_TYPE)


class Provenance:
    """It must meet nodes and answers in their order: a node that was there before an answer is not made of it."""

    def __init__(self) -> None:
        self._answers: list[tuple[Any, list[NodeWithScore]]] = []  # text or a response, with what it rests on
        self._behind: dict[str, list[NodeWithScore] | None] = {}  # by a node's id; None for a retrieved one

    @property
    def said(self) -> list[str]:
        return [_text_of(answer) for answer, _ in self._answers]

    def note_answer(self, answer: Any) -> None:
        self._answers.append((answer, self.retrieved(getattr(answer, "source_nodes", None) or ())))

    def retrieved(self, nodes: Iterable[NodeWithScore]) -> list[NodeWithScore]:
        """Return the nodes, with each that holds a model's words replaced by those that this model was given."""
        given = list(nodes)
        for node in given:
            if node.node_id not in self._behind:
                self._behind[node.node_id] = self._made_of(node)
        if all(self._behind[node.node_id] is None for node in given):
            return given
        by_id = {}
        for node in given:
            behind = self._behind[node.node_id]
            for source in [node] if behind is None else behind:
                by_id[source.node_id] = _as_text_node(source)
        return list(by_id.values())

    def _made_of(self, node: NodeWithScore) -> list[NodeWithScore] | None:
        """Return the nodes behind the answer that this node holds, or None if it holds none.

        Engines write such a node as the bare answer, or as a question and then `Response: <answer>`.
        """
        if node.node.relationships:  # it was cut from a document
            return None
        text = node.get_content().strip()
        for answer, nodes in reversed(self._answers):
            said = _text_of(answer).strip()
            if said and (text == said or text.endswith(f": {said}")):
                return nodes
        if text.startswith("Sub question: ") and "\nResponse: " in text:
            return []
        return None


def _as_text_node(node: NodeWithScore) -> NodeWithScore:
    """Return a whole document as a text node, since an app may read `.text`, which raises on a document."""
    if not isinstance(node.node, Document):
        return node
    fields = {name: getattr(node.node, name) for name in TextNode.model_fields.keys() & Document.model_fields.keys()}
    return NodeWithScore(node=TextNode(text=node.get_content(), **fields), score=node.score)


def _text_of(answer: Any) -> str:
    """Return an answer's text. A stream is not printed, since that would read it."""
    return (answer.response_txt or "") if "response_txt" in getattr(answer, "__dict__", ()) else str(answer)
