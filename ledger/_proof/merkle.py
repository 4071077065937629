"""The Merkle tree of RFC 6962, section 2.1. It knows nothing of storage."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from ledger._proof.errors import ProofError

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

Nodes = Callable[[int, int], bytes]
"""A tree's hashes by level and index. Leaves are level 0, and a last node with no sibling moves up unchanged."""


def leaf_hashes(leaves: Iterable[bytes]) -> list[bytes]:
    return [sha256(b"\0" + leaf).digest() for leaf in leaves]


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def parents(hashes: Sequence[bytes]) -> list[bytes]:
    """The hash of each whole pair."""
    pairs = iter(hashes)
    return [sha256(b"\1" + left + right).digest() for left, right in zip(pairs, pairs, strict=False)]


class Frontier:
    """All that is needed to extend a tree: the root of one perfect subtree for each bit that is set in its size."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        if size < 0 or len(peaks) != size.bit_count():
            raise ProofError(f"a tree of {size} leaves does not have {len(peaks)} peaks")
        self.size = size
        self.peaks = tuple(peaks)
        """Largest first."""

    def extended(self, hashes: Sequence[bytes]) -> "Frontier":
        """The tree with these leaf hashes added."""
        old, new, level, bits = list(self.peaks), [], list(hashes), self.size
        while level:
            if bits & 1:
                level.insert(0, old.pop())
            if len(level) & 1:
                new.append(level[-1])
            level, bits = parents(level), bits >> 1
        return Frontier(self.size + len(hashes), old + new[::-1])

    def root(self) -> bytes:
        root = self.peaks[-1] if self.peaks else EMPTY_ROOT
        for peak in self.peaks[-2::-1]:
            root = node_hash(peak, root)
        return root


def prove_inclusion(nodes: Nodes, index: int, size: int, level: int = 0) -> list[bytes]:
    """The siblings on the way from a node to the root."""
    proof, last = [], (size - 1) >> level
    while last:
        if index ^ 1 <= last:
            proof.append(nodes(level, index ^ 1))
        level, index, last = level + 1, index >> 1, last >> 1
    return proof


def check_inclusion(leaf_hash: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> None:
    if not 0 <= index < size:
        raise ProofError(f"a tree of {size} leaves has no leaf {index}")
    if _climb(leaf_hash, index, size - 1, proof)[1] != root:
        raise ProofError("the inclusion proof does not lead to the root")


def prove_consistency(nodes: Nodes, old_size: int, size: int) -> list[bytes]:
    """That the first `old_size` leaves, at least one, are the start of the tree."""
    if old_size == size:
        return []
    level, index = _last_peak(old_size)
    return [nodes(level, index)] * bool(index) + prove_inclusion(nodes, index, size, level)


def check_consistency(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> None:
    if not 0 < old_size <= size:
        raise ProofError(f"there is no proof that a tree of {size} leaves extends one of {old_size}")
    if old_size == size:
        holds = not proof and old_root == root
    else:
        level, index = _last_peak(old_size)
        # A proof leaves out the old root, which its reader has.
        path = proof if index else [old_root, *proof]
        holds = bool(path) and _climb(path[0], index, (size - 1) >> level, path[1:]) == (old_root, root)
    if not holds:
        raise ProofError("the consistency proof does not lead to both roots")


def _last_peak(size: int) -> tuple[int, int]:
    level = (size & -size).bit_length() - 1
    return level, (size >> level) - 1


def _climb(start: bytes, index: int, last: int, proof: Sequence[bytes]) -> tuple[bytes, bytes]:
    """The root of the tree that ends with this node, and the root of the whole tree."""
    if any(len(given) != HASH_SIZE for given in (start, *proof)):
        raise ProofError(f"a hash is not {HASH_SIZE} bytes long")
    prefix = whole = start
    siblings = list(proof[::-1])
    while last:
        if index ^ 1 <= last:
            if not siblings:
                raise ProofError("the proof is too short")
            sibling = siblings.pop()
            if index & 1:
                same = prefix is whole
                whole = node_hash(sibling, whole)
                prefix = whole if same else node_hash(sibling, prefix)
            else:
                whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    if siblings:
        raise ProofError("the proof is too long")
    return prefix, whole
