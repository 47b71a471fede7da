"""A graph of the primitives of docs/formats.md, and its JSON."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

# From this width on, a kernel call for each row beats a plain loop.
WIDE_ROW = 16


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """A matrix: one for each sample if it is a `batch`, and otherwise a fixed one."""

    id: int
    op: str
    operands: tuple[Node, ...]
    args: dict[str, Any]
    rows: int
    cols: int
    batch: bool
    learned: bool  # whether it depends on a stored tensor

    @property
    def size(self) -> int:
        return self.rows * self.cols


class Graph:
    """The nodes so far, each after its operands. Nodes that nothing needs do no harm."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[tuple[Any, ...], Node] = {}

    def add(self, op: str, rows: int, cols: int, /, *operands: Node, **args: Any) -> Node:
        """Return the node that applies a primitive, and whose result has that shape."""
        key = op, operands, repr(args)
        if key not in self._known:
            batch = op == "input" or any(x.batch for x in operands)
            batch = {"broadcast": args.get("batch") is True, "rows": False}.get(op, batch)
            batch = batch and op not in ("column_sum", "centred_sums")
            learned = op in ("tensor", "state") or any(x.learned for x in operands)
            self._known[key] = Node(len(self.nodes), op, operands, args, rows, cols, batch, learned)
            self.nodes.append(self._known[key])
        return self._known[key]

    def reshape(self, x: Node, cols: int) -> Node:
        x = x.operands[0] if x.op == "reshape" else x
        if x.cols == cols:
            return x
        if x.op == "broadcast" and x.operands[0].size == 1 and not x.operands[0].batch:
            return self.broadcast(x.operands[0], x.size // cols, cols, x.batch)
        return self.add("reshape", x.size // cols, cols, x, cols=cols)

    def broadcast(self, x: Node, rows: int, cols: int, batch: bool) -> Node:
        return self.add("broadcast", rows, cols, x, batch=batch, rows=rows, cols=cols)

    def to_batch(self, x: Node) -> Node:
        """Give every sample a copy of a fixed value."""
        x = x.operands[0] if x.op == "reshape" else x
        if x.batch:
            return x
        if x.op == "broadcast" and x.operands[0].rows == 1:
            return self.broadcast(x.operands[0], x.rows, x.cols, True)
        return self.broadcast(self.reshape(x, x.size), 1, x.size, True)

    def columns(self, x: Node, start: int, end: int) -> Node:
        if end - start == x.cols:
            return x
        return self.add("columns", x.rows, end - start, x, **{"from": start, "to": end})

    def concat(self, parts: Sequence[Node]) -> Node:
        if len(parts) == 1:
            return parts[0]
        return self.add("concat", parts[0].rows, sum(x.cols for x in parts), *parts)

    def fuse(self, roots: Sequence[Node]) -> list[Node]:
        """Return nodes that compute the same as the roots, in fewer passes over memory."""
        nodes = ancestors(roots)
        readers = collections.defaultdict(list, {root: [root] for root in roots})
        for node in nodes:
            for x in node.operands:
                readers[x].append(node)
        fused: dict[Node, Node] = {}
        for node in nodes:
            operands = [fused[x] for x in node.operands]
            merged = self._merge(node, operands, readers[node.operands[0]]) if operands else node
            fused[node] = merged or self.add(node.op, node.rows, node.cols, *operands, **node.args)
        return [fused[root] for root in roots]

    def _merge(self, node: Node, operands: list[Node], readers: list[Node]) -> Node | None:
        """Merge a node into its first operand, which has those readers, if that is possible."""
        x, last, shape = operands[0], operands[-1], (node.rows, node.cols)
        affine = x.op in ("dense", "conv", "scale") and "activation" not in x.args
        if x.op == "dense" and all(r.op == "columns" and r.cols >= WIDE_ROW for r in readers):
            # Attention's queries, keys and values then need no copies.
            span = node.args["from"], node.args["to"]
            weights = [self.columns(w, *span) for w in x.operands[1:]]
            return self.add("dense", *shape, x.operands[0], *weights, **x.args)
        if len(readers) > 1:
            return None
        if affine and node.op == "activation":
            return self.add(x.op, *shape, *x.operands, **x.args, **node.args)
        if affine and node.op == "add" and len(x.operands) == 2 and last.op == "broadcast":
            bias = last.operands[0]
            if not bias.batch and (bias.rows, bias.cols) == (1, x.operands[1].cols) == (1, x.cols):
                return self.add(x.op, *shape, *x.operands, bias, **x.args)
        masks = x.op == "reduce" and x.args["rows"] == 1
        if masks and node.op == "reduce" and node.args["kind"] == "sum" and len(operands) == 1:
            return self.add("reduce", *shape, *x.operands, **node.args)
        return None


def ancestors(roots: Sequence[Node]) -> list[Node]:
    """Return the roots and all that they need, each after its operands."""
    found, pending = set(roots), list(roots)
    while pending:
        new = set(pending.pop().operands) - found
        found |= new
        pending += new
    return sorted(found, key=lambda node: node.id)


def describe(first: Sequence[Node], roots: Sequence[Node]) -> dict[str, Any]:
    """Return the JSON of a function that begins with those nodes, and gives the first root."""
    rest = sorted(ancestors(roots), key=lambda node: node.op == "assign")  # after every read
    index = {node: i for i, node in enumerate(dict.fromkeys([*first, *rest]))}
    nodes = [{"op": n.op, "in": [index[x] for x in n.operands], "args": n.args} for n in index]
    return {
        "nodes": [{key: value for key, value in node.items() if value} for node in nodes],
        "outputs": [index[roots[0]]],
    }
