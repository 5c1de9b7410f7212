"""Translates a sweep, section by section."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tunewright.config.file import error_context
from tunewright.config.search import Search
from tunewright.config.sweeps.distributions import space_entry
from tunewright.config.t1.translation import Imported
from tunewright.core.errors import InputError, TunewrightError, suggest
from tunewright.core.parameters import is_number
from tunewright.formats.yaml import read_document
from tunewright_trainables.registry import outline_of

_STRATEGIES = {"grid": "grid", "random": "random", "bayes": "guided"}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_SPELLINGS = {
    "${args}": {"args": "flags", "booleans": "title"},
    "${args_no_boolean_flags}": {"args": "flags", "booleans": "switch"},
    "${args_no_equals}": {"args": "spaced", "booleans": "title"},
    "${args_no_hyphens}": {"args": "pairs", "booleans": "title"},
    "${args_append_hydra}": {"args": "hydra+"},
    "${args_override_hydra}": {"args": "hydra++"},
    "${args_json}": {"args": "json"},
    "${args_json_file}": {"args": "json"},
}
_DEFAULT_ETA = 3


class _ImportedSweep(Imported):
    def text(self) -> str:
        return "# Imported from a W&B sweep.\n" + super().text().partition("\n")[2]


def is_sweep(path: Path) -> bool:
    """A sweep may be JSON, as a T1 problem is."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return True
    try:
        document = read_document(path) if path.is_file() else None
    except InputError:
        return False
    return isinstance(document, dict) and "parameters" in document


def import_sweep(path: Path, folder: Path) -> Imported:
    """`folder` is where the search file will be, and so where its paths start."""
    with error_context(str(path)):
        sweep = read_document(path)
        if not isinstance(sweep, dict) or not sweep.get("parameters"):
            raise InputError("has no `parameters`; give a W&B sweep file or a T1 problem")
        translation = _Translation(sweep)
        document = translation.document(path, folder)
    notes = translation.notes
    try:
        Search(document, folder.resolve(), None).space(None, None)
    except TunewrightError as error:
        notes.append(f"Before it can run: {error}")
    # A line break would end a comment.
    return _ImportedSweep(document, ["".join(c if c.isprintable() else " " for c in note) for note in notes])


class _Translation:
    """Takes each key that it uses out of the sweep, so that the rest is what was left out."""

    def __init__(self, sweep: dict[str, Any]) -> None:
        self._sweep = {key: value for key, value in sweep.items() if value is not None}
        self.notes: list[str] = []

    def document(self, path: Path, folder: Path) -> dict[str, Any]:
        settings, space = self._command(path.parent, folder), {}
        reserved = outline_of("command").settings.model_fields
        for name, entry in self._parameters(self._sweep.pop("parameters"), ""):
            is_fixed = isinstance(entry, list) and len(entry) == 1 and not isinstance(entry[0], dict)
            if is_fixed and name.lower() not in reserved:
                settings[name] = entry[0]
            else:
                space[name] = entry
            if isinstance(entry, list) and None in entry and settings["args"] in ("flags", "spaced"):
                self.notes.append(f"parameters.{name}: null passes no flag, where W&B passes `None`")
        metric = self._section("metric")
        document = {
            "name": str(self._sweep.pop("name", path.stem)),
            "trainable": "command",
            "settings": settings,
            "space": space,
            "objective": self._objective(metric),
            "search": self._search(metric),
        }
        self._note_the_rest(metric, "metric.")
        for key in ("project", "entity"):
            if value := self._sweep.pop(key, None):
                self.notes.append(f"{key}: left out; to log there, set `trackers.wandb.{key}` to {value}")
        self._note_the_rest(self._sweep, "")
        return {key: value for key, value in document.items() if value}

    def _section(self, key: str) -> dict[str, Any]:
        if not isinstance(section := self._sweep.pop(key, {}), dict):
            raise InputError(f"should be a mapping of `key: value` pairs, not {section!r}", key)
        return dict(section)

    def _note_the_rest(self, section: dict[str, Any], prefix: str) -> None:
        self.notes += [f"{prefix}{key}: left out" for key in section]

    def _parameters(self, group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        if not isinstance(group, dict):
            raise InputError("should map names to parameters", f"parameters.{prefix}".rstrip("."))
        for inner, spec in group.items():
            name, key = f"{prefix}{inner}", f"parameters.{prefix}{inner}"
            if not isinstance(spec, dict):
                raise InputError(f"should be a mapping such as {{values: [1, 2]}}, not {spec!r}", key)
            if "parameters" in spec:
                self.notes.append(f"{key}: as arguments, its members go one by one, as `{name}.NAME`")
                yield from self._parameters(spec["parameters"], f"{name}.")
            elif "value" in spec:
                yield name, [spec["value"]]
            else:
                notes: list[str] = []
                try:
                    yield name, space_entry(spec, notes)
                except InputError as error:
                    raise InputError(error.message, key) from None
                self.notes += [f"{key}: {note}" for note in notes]

    def _command(self, origin: Path, folder: Path) -> dict[str, Any]:
        words, program = self._sweep.pop("command", _DEFAULT_COMMAND), self._sweep.pop("program", None)
        if not isinstance(words, list):
            raise InputError(f"should be a list of words, not {words!r}", "command")
        words = [str(word) for word in words]
        if program is None and "${program}" in words:
            program = "train.py"
            self.notes.append("program: the sweep names none; put your script in place of train.py")
        if words[:1] == ["${env}"] and "=" not in "".join(words[1:2]):
            del words[0]
        macros = {"${env}": "env", "${interpreter}": "python", "${program}": str(program)}
        run, spelling = [], None
        for word in (macros.get(word, word) for word in words):
            if word in _SPELLINGS and not spelling:
                spelling = _SPELLINGS[word]
                run.append("{{args}}")
            elif word.startswith("${") and word.endswith("}"):
                self.notes.append(f"command: left out {word}")
            else:
                if "${envvar:" in word:
                    self.notes.append(f"command: no variable is filled in, so write its value in {word}")
                is_moved = origin.resolve() != folder.resolve() and os.path.isfile(origin / word)  # noqa: PTH113
                run.append(os.path.relpath(origin / word, folder) if is_moved else word)
        if "${args_json_file}" in words:
            self.notes.append("command: the script gets the JSON itself in place of ${args_json_file}")
        if not spelling:
            self.notes.append("command: it passes no values, so they are added as flags")
        self.notes.append("wandb.config: it is not filled, so the script must read its arguments")
        return {"run": run[:-1] if run[-1:] == ["{{args}}"] else run, **(spelling or _SPELLINGS["${args}"])}

    def _objective(self, metric: dict[str, Any]) -> dict[str, str]:
        if (name := metric.pop("name", None)) is None:
            self.notes.append("metric: the sweep names none; add an `objective`")
            return {}
        if (goal := metric.pop("goal", "minimize")) not in ("minimize", "maximize"):
            raise InputError(f"should be minimize or maximize, not {goal!r}", "metric.goal")
        self.notes.append(f"wandb.log: it is not read, so print `{name}` as JSON or set `settings.pattern`")
        return {goal: str(name)}

    def _search(self, metric: dict[str, Any]) -> dict[str, Any]:
        if (method := str(self._sweep.pop("method", "bayes"))) not in _STRATEGIES:
            remedy = suggest(method, _STRATEGIES)
            self.notes.append(f"method: there is no `{method}`, and `guided` takes its place; {remedy}")
        options = {
            "strategy": _STRATEGIES.get(method, "guided"),
            "budget": self._sweep.pop("run_cap", None),
            "target": metric.pop("target", None),
            "early_stopping": self._early_stopping(),
        }
        if options["budget"] is None and method != "grid":
            self.notes.append("run_cap: the sweep has none, but a search ends at its default `search.budget`")
        return {key: value for key, value in options.items() if value is not None}

    def _early_stopping(self) -> dict[str, int] | None:
        if not (rule := self._section("early_terminate")):
            return None
        if (kind := rule.pop("type", None)) != "hyperband":
            self.notes.append(f"early_terminate: left out, as there is no `{kind}`")
            return None
        for key in ("eta", "min_iter", "max_iter", "s"):
            if key in rule and not (is_number(rule[key]) and rule[key] > 0):
                raise InputError(
                    f"should be a number above zero, not {rule[key]!r}", f"early_terminate.{key}"
                )
        factor = max(round(eta := rule.pop("eta", _DEFAULT_ETA)), 2)
        if factor != eta:
            self.notes.append(f"early_terminate.eta: {factor} takes the place of {eta}")
        if "min_iter" in rule:
            first = rule.pop("min_iter")
        elif "max_iter" in rule and "s" in rule:
            # W&B counts its `s` comparisons back from the last epoch.
            first, comparisons = rule.pop("max_iter"), rule.pop("s")
            while comparisons > 0 and first >= factor:
                first, comparisons = first / factor, comparisons - 1
        else:
            raise InputError("needs `min_iter`, or `max_iter` and `s`", "early_terminate")
        self.notes.append("early_terminate: successive halving (ASHA) takes the place of Hyperband")
        self._note_the_rest(rule, "early_terminate.")
        return {"grace_epochs": max(int(first), 1), "reduction_factor": factor}
