"""How near outputs are to their targets, and the outputs of the trivial baseline."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tunewright_trainables.models.seq2seq.text import Pair, Tokens


def quality(outputs: Sequence[Tokens], targets: Sequence[Sequence[Tokens]]) -> dict[str, float]:
    """Where a source has several targets, its output is compared with the nearest."""
    nearest = [
        min((edit_distance(output, target), len(target)) for target in accepted)
        for output, accepted in zip(outputs, targets, strict=True)
    ]
    return {
        "exact_match": sum(edits == 0 for edits, _ in nearest) / len(nearest),
        "token_error": sum(edits for edits, _ in nearest) / sum(length for _, length in nearest),
    }


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    row = list(range(len(second) + 1))
    for index, token in enumerate(first, 1):
        above, row = row, [index]
        for column, other in enumerate(second):
            row.append(min(row[-1] + 1, above[column + 1] + 1, above[column] + (token != other)))
    return row[-1]


def token_by_token(training: Sequence[Pair], sources: Sequence[Tokens]) -> list[Tokens]:
    """Replaces each token with the one most often at the same relative place in its targets."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for pair in training:
        stretch = len(pair.target) / len(pair.source)
        for place, token in enumerate(pair.source):
            counts[token][pair.target[int((place + 0.5) * stretch)]] += 1
    usual = {token: counted.most_common(1)[0][0] for token, counted in counts.items()}
    return [tuple(usual.get(token, token) for token in source) for source in sources]
