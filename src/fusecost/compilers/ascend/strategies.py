"""The `ascend` rules, as one strategy per kind of node. A pair may merge if the strategies of both its kinds agree.

The split strategy has the cases that GE's own tests assert. The rest are our reading of what one kernel can do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from fusecost.graph.dataflow import linked_pieces
from fusecost.graph.refusal import Refusal
from fusecost.search.legality.pairs import Kind, Link, Member, Pair, Priority, Scene, Strategy
from fusecost.search.legality.pairwise import PairwiseRules

DEFAULT_MAX_NODES = 200  # as in MindSpore; GE publishes none


class PointwiseStrategy(Strategy):
    def objection(self, scene: Scene, pair: Pair) -> str | None:
        sizes = {member.call.result.numel for member in pair[:2]}
        if pair.link is Link.ENDS and pair.first.kind is pair.second.kind and len(sizes) > 1:
            return "a pointwise kernel is one loop, and their results differ in size"
        return None


class ReduceStrategy(Strategy):
    def objection(self, scene: Scene, pair: Pair) -> str | None:
        folds = scene.program.folds
        if pair.first.kind is pair.second.kind and folds.get(pair.first.number) != folds.get(pair.second.number):
            return "they reduce different shapes or axes"
        return None


class ConcatStrategy(Strategy):
    def objection(self, scene: Scene, pair: Pair) -> str | None:
        if pair.first.kind is Kind.CONCAT and pair.is_ordered:
            return "a concat ends its kernel"
        if pair.around(Kind.CONCAT)[1].kind in (Kind.CONCAT, Kind.REDUCE):
            return "a concat shares no kernel with a reduction or another concat"
        return None if pair.is_ordered else "a concat merges only with what feeds it"


class CubeStrategy(Strategy):
    """A matmul or convolution takes an epilogue: pointwise ops that go on with its result."""

    def objection(self, scene: Scene, pair: Pair) -> str | None:
        cube, other = pair.around(Kind.CUBE)
        if other.kind not in (Kind.POINTWISE, Kind.RESHAPE):
            return "only pointwise ops and reshapes can be the epilogue of a matmul or convolution"
        if cube is not pair.first or not pair.is_ordered:
            return "a matmul or convolution merges only with what follows it"
        if other.call.result.numel != cube.call.result.numel:
            return "an epilogue must keep the size of the matmul's or convolution's result"
        return None


@dataclass(frozen=True)
class SplitStrategy(Strategy):
    """A Split node holds all its pieces. Slices are pieces of one split if they read one tensor."""

    min_split_share: float = 0.2  # of a split's outputs that must have a consumer that it can merge with

    def objection(self, scene: Scene, pair: Pair) -> str | None:
        split, other = pair.around(Kind.SPLIT)
        if _mergeable_share(scene, split) < self.min_split_share:
            return f"under {self.min_split_share:.0%} of the split's outputs have a consumer that it can merge with"
        if other.kind is Kind.SPLIT:
            return None if _are_pieces(pair) else "they are pieces of different splits"
        if pair.is_ordered and split is pair.second:
            return "a split does not merge with its producer"
        if other.kind is Kind.REDUCE:
            return "a split does not merge with a reduction"
        if pair.link is Link.EDGE and other.kind is Kind.RESHAPE and not _takes_reshape(scene, other):
            return "a split merges with a reshape that only drops axes of length 1 just if a pointwise op follows"
        return None

    def priority(self, pair: Pair) -> int:
        return Priority.HIGHEST if _are_pieces(pair) else Priority.HIGH if _feeds_pointwise(pair) else Priority.DEFAULT

    def node_limit(self, pair: Pair) -> int | None:
        return None if _are_pieces(pair) or _feeds_pointwise(pair) else self.max_nodes

    def group_refusal(self, scene: Scene, members: Sequence[Member]) -> Refusal | None:
        splits = [member for member in members if member.kind is Kind.SPLIT]
        if not splits:
            return None
        pieces = linked_pieces(scene.flow, [member.number for member in members], by_shared_inputs=False)
        strays = [min(piece) for piece in pieces if all(scene.members[n].kind is not Kind.SPLIT for n in piece)]
        if not strays:
            return None
        why = "a split merges only with what it feeds, and no edge joins them"
        return Refusal("split", f"{Pair(splits[0], scene.members[min(strays)], Link.NONE).names}: {why}")

    def is_lifted(self, kernel: Sequence[Member]) -> bool:
        if not any(member.kind is Kind.SPLIT for member in kernel):
            raise ValueError("the kernel holds no split")
        return all(member.kind is Kind.SPLIT for member in kernel)


@cache  # the rules remember each graph's members
def ascend_rules() -> PairwiseRules:
    return PairwiseRules(
        {
            Kind.POINTWISE: PointwiseStrategy(DEFAULT_MAX_NODES),
            Kind.REDUCE: ReduceStrategy(DEFAULT_MAX_NODES),
            Kind.RESHAPE: Strategy(DEFAULT_MAX_NODES),
            Kind.SPLIT: SplitStrategy(DEFAULT_MAX_NODES),
            Kind.CONCAT: ConcatStrategy(DEFAULT_MAX_NODES),
            Kind.CUBE: CubeStrategy(DEFAULT_MAX_NODES),
        }
    )


def _are_pieces(pair: Pair) -> bool:
    nodes = pair.first.call.node, pair.second.call.node
    are_slices = pair.first.kind is pair.second.kind and all(len(node.outputs) == 1 for node in nodes)
    return are_slices and nodes[0].inputs[:1] == nodes[1].inputs[:1]


def _feeds_pointwise(pair: Pair) -> bool:
    return pair.link is Link.EDGE and (pair.first.kind, pair.second.kind) == (Kind.SPLIT, Kind.POINTWISE)


def _takes_reshape(scene: Scene, reshape: Member) -> bool:
    before, after = reshape.call.input().shape, reshape.call.result.shape
    is_squeeze = len(after) < len(before) and [n for n in before if n != 1] == [n for n in after if n != 1]
    return not is_squeeze or any(
        reader.kind is Kind.POINTWISE for reader in scene.readers(reshape.call.node.outputs[0])
    )


def _mergeable_share(scene: Scene, split: Member) -> float:
    node = split.call.node
    key = node.inputs[0] if len(node.outputs) == 1 and node.inputs else split.number
    if key not in scene.shares:
        slices = [m for m in scene.readers(key) if _is_slice(m, key)] if isinstance(key, str) else []
        outputs = [tensor for piece in slices or [split] for tensor in piece.call.node.outputs if tensor]
        merging = [any(_can_follow_split(scene, reader) for reader in scene.readers(tensor)) for tensor in outputs]
        scene.shares[key] = sum(merging) / len(merging)
    return scene.shares[key]


def _is_slice(member: Member, source: str) -> bool:
    return member.kind is Kind.SPLIT and len(member.call.node.outputs) == 1 and member.call.node.inputs[0] == source


def _can_follow_split(scene: Scene, reader: Member) -> bool:
    return (
        _takes_reshape(scene, reader) if reader.kind is Kind.RESHAPE else reader.kind in (Kind.POINTWISE, Kind.CONCAT)
    )
