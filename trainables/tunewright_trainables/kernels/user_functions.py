"""Calls the functions that describe a user's kernel, and names what is wrong with their answers."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tunewright_kernels.backends.c_types import is_real
from tunewright_kernels.errors import DescriptionError, WrongResult
from tunewright_kernels.templates.workload import poison

Function = Callable[..., Any]


def call(key: str, function: Function, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise DescriptionError(f"{key}: raised {type(error).__name__}: {error}{place}") from error


def named_parameters(function: Function | None) -> list[str]:
    parameters = inspect.signature(function).parameters.values() if function else ()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def takes_any_keyword(function: Function) -> bool:
    return any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())


def generated_text(generator: Function, params: Mapping[str, Any]) -> str:
    """The function takes one dict, or the parameters by name."""
    names = named_parameters(generator)
    if takes_any_keyword(generator) and (not names or names[0] in params):
        text = call("settings.source", generator, **params)
    elif names and names[0] in params:
        text = call("settings.source", generator, **{name: params[name] for name in names if name in params})
    else:
        text = call("settings.source", generator, dict(params))
    if not isinstance(text, str):
        raise DescriptionError(
            f"settings.source: should return the source as text, and returned {text!r:.60}"
        )
    return f'\n#line 1 "generated"\n{text}'


def verifier(verify: Function, inputs: Mapping[str, Any]) -> Callable[[Any, Mapping[str, Any]], None]:
    """For `Workload.verify`. A failed assertion, as of `np.testing`, is a verdict too."""

    def check(outputs: dict[str, np.ndarray], params: Mapping[str, Any]) -> None:
        copies = {
            name: each.copy() if isinstance(each, np.ndarray) else each for name, each in inputs.items()
        }
        refusal = f"`verify` refuses {', '.join(outputs)}"
        try:
            verdict = call("settings.verify", verify, outputs, copies, dict(params))
        except DescriptionError as error:
            if isinstance(error.__cause__, AssertionError):
                raise WrongResult(f"{refusal}: {' '.join(str(error.__cause__).split()):.400}") from None
            raise
        if np.size(verdict) != 1 or np.asarray(verdict).dtype != bool:
            raise DescriptionError(
                f"settings.verify: should return True or False, and returned {verdict!r:.60}"
            )
        if not verdict:
            raise WrongResult("; ".join([refusal, *filter(None, map(_unwritten, outputs, outputs.values()))]))

    return check


def _unwritten(name: str, output: np.ndarray) -> str | None:
    """All that can be said of where an output is wrong without a reference."""
    if output.dtype.names or output.dtype.itemsize == 1:
        return None
    places = np.argwhere(np.isnan(output) if is_real(output.dtype) else output == poison(output.dtype))
    if not len(places):
        return None
    first = ", ".join(map(str, places[0]))
    return (
        f"{len(places)} of {output.size} elements were never written or are NaN, the first is {name}[{first}]"
    )
