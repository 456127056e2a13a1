"""What has been read, as a tree of runs, so that sequences which begin alike share the work and the memory.

A run enters the tree when its pass is planned. So a later sequence finds even the work that is still in flight.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch

from ..runs import Activations, KeysAndValues, Run, Step, concatenate, select_rows

# Python's share of a node's memory, which counts for short runs of small models.
_BYTES_BESIDE_A_TENSOR = 500
_BYTES_PER_STEP = 100


class Node(Run):
    """A run that continues its parent from `start`, which may lie inside the parent. Once read, it never changes."""

    def __init__(self, steps: list[Step], start: int, depth: int, parent: "Node | None", caller: str) -> None:
        super().__init__(steps, start, depth)
        self.parent = parent
        self.key = (parent or (depth, caller), start, steps[0])  # each depth and caller has roots of its own

    def store(self, slot: int, keys: torch.Tensor, values: torch.Tensor) -> None:
        super().store(slot, _own_copy(keys), _own_copy(values))

    def keys_and_values(self, slot: int) -> KeysAndValues:
        if self.parent is None:
            return self._stored[slot]
        keys = []
        values = []
        for node, used in self.path_from_root(self.end):
            node_keys, node_values = node._stored[slot]
            keys.append(node_keys[:, :used])
            values.append(node_values[:, :used])
        return torch.cat(keys, 1), torch.cat(values, 1)

    def activations_until(self, end: int) -> Activations:
        parts = []
        for node, used in self.path_from_root(end):
            row_count = bisect_left(node.recorded, used)
            if row_count:
                parts.append(select_rows(node.activations, slice(row_count)))
        return concatenate(parts)

    def path_from_root(self, end: int) -> list[tuple["Node", int]]:
        """Return the nodes down to this one, each with the number of its steps that lie on the way to `end`."""
        path = []
        node: Node | None = self
        while node:
            path.append((node, end - node.start))
            end = node.start
            node = node.parent
        return path[::-1]

    def seal(self) -> int:
        """Let go of the pass's larger tensors by copying this node's part of them. Return its size in bytes."""
        self.activations = {name: _own_copy(tensor) for name, tensor in self.activations.items()}
        tensors = list(self.activations.values())
        if self.logits is not None:
            self.logits = _own_copy(self.logits)
            tensors.append(self.logits)
        for keys, values in self._stored.values():
            tensors += [keys, values]
        tensor_bytes = sum(tensor.nbytes + _BYTES_BESIDE_A_TENSOR for tensor in tensors)
        return tensor_bytes + len(self.steps) * _BYTES_PER_STEP


@dataclass(eq=False)
class Prefix:
    """A sequence to be read. The tree holds its first `cached` steps, the last of them in `node`."""

    steps: list[Step]
    depth: int
    caller: str = ""  # it finds only what was read for this caller
    node: Node | None = None
    cached: int = 0


class PrefixCache:
    """The tree of nodes. Past `limit` bytes, it drops what was used longest ago."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.clear()

    def clear(self) -> None:
        self._children: dict[tuple, list[Node]] = {}  # by their `key`, which several share only if read at one time
        self._sizes: OrderedDict[Node, int] = OrderedDict()  # in order of use; a node comes before its parent
        self.size = 0

    def find(self, prefix: Prefix, is_usable: Callable[[Node], bool] = bool) -> None:
        """Point the prefix at its longest match in the tree. Among equals, a node that is already read wins."""
        steps = prefix.steps
        matches: list[tuple[Node | None, int]] = [(None, 0)]
        for node, length in matches:  # the list grows as the search goes deeper
            if length >= len(steps):
                continue
            key = (node or (prefix.depth, prefix.caller), length, steps[length])
            for child in self._children.get(key, ()):
                if is_usable(child):
                    shared = _common_length(steps[length : child.end], child.steps)
                    matches.append((child, length + shared))
        prefix.node, prefix.cached = max(matches, key=_match_rank)
        self._touch(prefix.node)

    def extend(self, prefix: Prefix, count: int) -> Node:
        """Add a node for the next `count` steps of a prefix that has just been found, and return it."""
        steps = prefix.steps[prefix.cached : prefix.cached + count]
        node = Node(steps, prefix.cached, prefix.depth, prefix.node, prefix.caller)
        self._children.setdefault(node.key, []).append(node)
        self._sizes[node] = 0
        prefix.node = node
        prefix.cached = node.end
        self._touch(node)
        return node

    def settle(self, node: Node) -> None:
        """After a node's pass: count its size if it was read, and drop it if the pass failed."""
        if node.is_read:
            self._sizes[node] = node.seal()
            self.size += self._sizes[node]
        else:
            self._drop(node)

    def trim(self, limit: int, in_use: Collection[Node | None]) -> None:
        """Drop the least recently used nodes down to `limit` bytes, but none that is in use or leads to one."""
        if self.size <= limit:
            return
        kept: set[Node] = set()
        for node in in_use:
            if node:
                kept.update(ancestor for ancestor, _ in node.path_from_root(node.end))
        while self.size > limit:
            oldest = self._oldest_except(kept)
            if oldest is None:
                return
            self._drop(oldest)

    def _oldest_except(self, kept: set[Node]) -> Node | None:
        for node, size in self._sizes.items():
            if size and node not in kept:  # a node without a size is still in flight
                return node
        return None

    def _drop(self, node: Node) -> None:
        self.size -= self._sizes.pop(node)
        self._children[node.key].remove(node)
        if not self._children[node.key]:
            del self._children[node.key]

    def _touch(self, node: Node | None) -> None:
        """Make the node, and then its ancestors, the most recently used."""
        while node:
            self._sizes.move_to_end(node)
            node = node.parent


def _match_rank(match: tuple[Node | None, int]) -> tuple[int, bool]:
    node, length = match
    return length, node is not None and node.is_read


def _common_length(steps: list[Step], other: list[Step]) -> int:
    """Return how many first steps are the same. `other` is at least as long."""
    if steps == other[: len(steps)]:
        return len(steps)
    return next(index for index, step in enumerate(steps) if step != other[index])


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
