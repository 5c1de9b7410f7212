"""Parallel text as each fold's arrays and vocabularies, prepared once, and how translations are scored."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tunewright.formats.files import too_large
from tunewright_trainables.data.cache import content_key, prepared
from tunewright_trainables.data.folds import plain_folds
from tunewright_trainables.models.seq2seq.options import DataSettings
from tunewright_trainables.models.seq2seq.text import (
    MAX_BYTES,
    Pair,
    Tokens,
    Vocabulary,
    group_by_source,
    read_cmudict,
    read_parallel,
)

Rows = NDArray[np.int32]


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


@dataclass(frozen=True)
class Split:
    """A fold. Its vocabularies come from its training pairs alone."""

    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    source: Rows
    target: Rows
    # One row for each distinct source, the shortest first, with the first of its targets.
    held_out_source: Rows
    held_out_target: Rows
    accepted: list[list[Tokens]]
    baseline: dict[str, float]

    @classmethod
    def read(cls, folder: Path) -> Self:
        facts = json.loads((folder / "facts.json").read_text())
        return cls(
            Vocabulary(facts["source_vocabulary"]),
            Vocabulary(facts["target_vocabulary"]),
            accepted=[list(map(tuple, targets)) for targets in facts["accepted"]],
            baseline=facts["baseline"],
            **{path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")},
        )


def load_splits(files: Sequence[Path], options: DataSettings, *, refit: bool = False) -> list[Split]:
    """`files` are a source and a target, or CMUdict. To `refit`, one split trains on everything."""

    def build(folder: Path) -> None:
        units = options.source_tokens, options.target_tokens
        pairs = read_parallel(files, units, options.max_length) if files[1:] else read_cmudict(files[0])
        # Sources are split, not pairs, so a source's several targets stay on one side.
        groups = sorted(group_by_source(pairs).items(), key=lambda group: len(group[0]))
        folds = plain_folds(
            len(groups), options.folds, options.fold_seed, options.holdout, "distinct sources"
        )
        for number, fold in enumerate(folds[:1] if refit else folds):
            training = groups if refit else [groups[row] for row in fold.training]
            _write_split(
                folder / str(number),
                [Pair(source, target) for source, targets in training for target in targets],
                # The shared loop scores every epoch, and a refit has no use for that.
                dict(groups[:1] if refit else [groups[row] for row in fold.held_out]),
                options.max_vocabulary,
            )

    for path in files:
        if path.stat().st_size > MAX_BYTES:
            raise too_large(path, MAX_BYTES)
    settings = options.model_dump(include=set(DataSettings.model_fields) - {"checkpoints"})
    code = sorted(Path(__file__).parent.glob("*.py"))
    folder = prepared("seq2seq", content_key([*files, *code], [settings, refit]), build)
    return [Split.read(each) for each in sorted(folder.iterdir(), key=lambda each: int(each.name))]


def _write_split(
    folder: Path, training: list[Pair], held_out: dict[Tokens, list[Tokens]], limit: int
) -> None:
    sources, targets = [pair.source for pair in training], [pair.target for pair in training]
    source_vocabulary, target_vocabulary = Vocabulary.of(sources, limit), Vocabulary.of(targets, limit)
    accepted = list(held_out.values())
    folder.mkdir()
    np.save(folder / "source.npy", source_vocabulary.encode(sources))
    np.save(folder / "target.npy", target_vocabulary.encode(targets, end=True))
    np.save(folder / "held_out_source.npy", source_vocabulary.encode(list(held_out)))
    np.save(
        folder / "held_out_target.npy", target_vocabulary.encode([each[0] for each in accepted], end=True)
    )
    facts = {
        "source_vocabulary": source_vocabulary.tokens,
        "target_vocabulary": target_vocabulary.tokens,
        "accepted": accepted,
        "baseline": quality(token_by_token(training, list(held_out)), accepted),
    }
    (folder / "facts.json").write_text(json.dumps(facts))
