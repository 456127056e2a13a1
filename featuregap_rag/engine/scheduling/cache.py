"""What has been read, as a tree of runs, so that sequences which begin alike share the work and the memory.

A run enters the tree when its pass is planned. So a later sequence finds even the work that is still in flight.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch

from ..runs import Activations, Pair, Run, Step, joined, rows_of

_BYTES_BESIDE_A_TENSOR, _BYTES_A_STEP = 500, 100  # Python's share, which counts for short runs of small models


class Node(Run):
    """Continues its parent from `start`, which may lie inside the parent. It never changes once it is read."""

    def __init__(self, steps: list[Step], start: int, depth: int, parent: "Node | None") -> None:
        super().__init__(steps, start, depth)
        self.parent = parent
        self.key = parent or depth, start, steps[0]

    def keep(self, slot: int, keys: torch.Tensor, values: torch.Tensor) -> None:
        super().keep(slot, _own(keys), _own(values))

    def seen(self, slot: int) -> Pair:
        if self.parent is None:
            return self._pairs[slot]
        parts = [(node._pairs[slot], used) for node, used in self.lineage(self.end)]
        keys, values = ([pair[side][:, :used] for pair, used in parts] for side in (0, 1))
        return torch.cat(keys, 1), torch.cat(values, 1)

    def notes_until(self, end: int) -> Activations:
        counts = ((node, bisect_left(node.marked, used)) for node, used in self.lineage(end))
        return joined([rows_of(node.notes, slice(count)) for node, count in counts if count])

    def lineage(self, end: int) -> list[tuple["Node", int]]:
        """From the root to this node, each with the number of its steps that lie on the way to position `end`."""
        found = []
        node: Node | None = self
        while node:
            found.append((node, end - node.start))
            end, node = node.start, node.parent
        return found[::-1]

    def seal(self) -> int:
        """Its size in bytes, once it holds nothing of its pass's larger tensors."""
        self.notes = {name: _own(each) for name, each in self.notes.items()}
        self.logits = None if self.logits is None else _own(self.logits)
        held = [*(each for pair in self._pairs.values() for each in pair), *self.notes.values(), self.logits]
        sizes = (each.nbytes + _BYTES_BESIDE_A_TENSOR for each in held if each is not None)
        return sum(sizes) + len(self.steps) * _BYTES_A_STEP


@dataclass(eq=False)
class Prefix:
    """A sequence to be read. The tree holds its first `found` steps, the last of them in `node`."""

    steps: list[Step]
    depth: int
    node: Node | None = None
    found: int = 0


class PrefixCache:
    """Past `limit` bytes, it drops what was used longest ago."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.clear()

    def clear(self) -> None:
        self._children: dict[tuple, list[Node]] = {}  # by their `key`, which several share only if read at one time
        self._sizes: OrderedDict[Node, int] = OrderedDict()  # a node comes before its parent
        self.size = 0

    def find(self, prefix: Prefix, is_usable: Callable[[Node], bool] = bool) -> None:
        steps = prefix.steps
        reached: list[tuple[Node | None, int]] = [(None, 0)]
        for node, found in reached:
            if found < len(steps):
                children = filter(is_usable, self._children.get((node or prefix.depth, found, steps[found]), ()))
                reached += [(child, found + _shared(steps[found : child.end], child.steps)) for child in children]
        prefix.node, prefix.found = max(reached, key=lambda each: (each[1], each[0] and each[0].is_read))
        self._touch(prefix.node)

    def extend(self, prefix: Prefix, count: int) -> Node:
        """A new node for the next `count` steps of a prefix that has just been found."""
        node = Node(prefix.steps[prefix.found : prefix.found + count], prefix.found, prefix.depth, prefix.node)
        self._children.setdefault(node.key, []).append(node)
        self._sizes[node], prefix.node, prefix.found = 0, node, node.end
        self._touch(node)
        return node

    def settle(self, node: Node) -> None:
        """Call it after the node's pass, whether that worked or not."""
        if node.is_read:
            self._sizes[node] = node.seal()
            self.size += self._sizes[node]
        else:
            self._drop(node)

    def trim(self, limit: int, in_use: Collection[Node | None]) -> None:
        if self.size <= limit:
            return
        kept = {each for node in in_use if node for each, _ in node.lineage(node.end)}
        while self.size > limit:
            if not (oldest := next((node for node, size in self._sizes.items() if size and node not in kept), None)):
                return
            self._drop(oldest)

    def _drop(self, node: Node) -> None:
        self.size -= self._sizes.pop(node)
        self._children[node.key].remove(node)
        if not self._children[node.key]:
            del self._children[node.key]

    def _touch(self, node: Node | None) -> None:
        while node:
            self._sizes.move_to_end(node)
            node = node.parent


def _shared(first: list[Step], second: list[Step]) -> int:
    if first == second[: len(first)]:
        return len(first)
    return next(at for at, step in enumerate(first) if step != second[at])


def _own(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
