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
        """In place of a model's words stand the nodes that this model was given."""
        given = list(nodes)
        for each in given:
            if each.node_id not in self._behind:
                self._behind[each.node_id] = self._made_of(each)
        if all(self._behind[each.node_id] is None for each in given):
            return given
        behind = ([each] if (own := self._behind[each.node_id]) is None else own for each in given)
        return list({each.node_id: _as_text_node(each) for some in behind for each in some}.values())

    def _made_of(self, node: NodeWithScore) -> list[NodeWithScore] | None:
        """Engines write such a node as the bare answer, or as a question and then `Response: <answer>`."""
        if node.node.relationships:  # it was cut from a document
            return None
        text = node.get_content().strip()
        for answer, nodes in reversed(self._answers):
            if (said := _text_of(answer).strip()) and (text == said or text.endswith(f": {said}")):
                return nodes
        return [] if text.startswith("Sub question: ") and "\nResponse: " in text else None


def _as_text_node(node: NodeWithScore) -> NodeWithScore:
    """These stand in for text nodes, whose `.text` an app may read. On a whole document that raises."""
    if not isinstance(node.node, Document):
        return node
    fields = {name: getattr(node.node, name) for name in TextNode.model_fields.keys() & Document.model_fields.keys()}
    return NodeWithScore(node=TextNode(text=node.get_content(), **fields), score=node.score)


def _text_of(answer: Any) -> str:
    """Printing a stream that is not yet read would read it."""
    return (answer.response_txt or "") if "response_txt" in getattr(answer, "__dict__", ()) else str(answer)
