"""Points as strings of Gray-coded bits, so that neighbouring values differ in one bit."""

from collections.abc import Sequence
from random import Random

from tunewright.core.space import ABSENT, Point, Space

# A larger domain is cut into 2^10 buckets, as flips of still lower bits would waste trials.
_MAX_GENE_BITS = 10


class Genome:
    def __init__(self, space: Space) -> None:
        self._counts = [domain.count for domain in space.domains]
        self._widths = [min((count - 1).bit_length(), _MAX_GENE_BITS) for count in self._counts]
        self.length = sum(self._widths)

    def encode(self, point: Point, rng: Random) -> list[int]:
        """An absent parameter gets a random gene, for the offspring in which it is present."""
        bits: list[int] = []
        for index, count, width in zip(point, self._counts, self._widths, strict=True):
            gene = rng.getrandbits(width) if index == ABSENT else (((index + 1) << width) - 1) // count
            gray = gene ^ (gene >> 1)
            bits += [(gray >> shift) & 1 for shift in reversed(range(width))]
        return bits

    def decode(self, bits: Sequence[int], parents: Sequence[Point], rng: Random) -> list[int]:
        """Every bit string gives indices in range. Within a bucket, a parent's exact value is kept."""
        indices = []
        start = 0
        for position, (count, width) in enumerate(zip(self._counts, self._widths, strict=True)):
            gene = 0
            for bit in bits[start : start + width]:
                gene = (gene << 1) | (bit ^ (gene & 1))
            start += width
            low, high = (gene * count) >> width, ((gene + 1) * count) >> width
            if high - low <= 1:
                indices.append(low)
            else:
                inherited = [parent[position] for parent in parents if low <= parent[position] < high]
                indices.append(inherited[0] if inherited else rng.randrange(low, high))
        return indices
