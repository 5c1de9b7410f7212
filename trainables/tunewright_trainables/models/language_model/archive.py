"""Writes a trained language model together with what is needed to use it."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import keras


def write_archive(model: "keras.Model", metadata: dict[str, Any], samples: Sequence[str], path: Path) -> None:
    """A ZIP or tar file, as `path` ends. A .keras file is a ZIP already, and gets the rest in a folder."""
    texts = {
        "metadata.json": json.dumps(metadata, indent=2),
        **{f"samples/{number}.cl": sample for number, sample in enumerate(samples, 1)},
    }
    name = path.name.lower()
    with tempfile.TemporaryDirectory() as scratch:
        content = Path(scratch, "content")
        (content / "samples").mkdir(parents=True)
        draft = content / "model.keras"
        model.save(draft)
        if name.endswith(".keras"):
            with zipfile.ZipFile(draft, "a") as archive:
                for entry, text in texts.items():
                    archive.writestr(f"tunewright/{entry}", text)
        else:
            for entry, text in texts.items():
                (content / entry).write_text(text, encoding="utf-8")
            kinds = (
                kind for kind, endings, _ in shutil.get_unpack_formats() if name.endswith(tuple(endings))
            )
            draft = Path(shutil.make_archive(str(content), next(kinds, "zip"), content))
        shutil.copyfile(draft, path)
