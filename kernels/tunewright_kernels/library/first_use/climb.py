"""The search itself. It runs in a process of its own, on its own data, until that process is ended."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from ...backends.discovery import open_device
from ...errors import DeviceFault, KernelError, Overrun
from ...expressions import ExpressionError, parse, satisfies
from ...measurement.testbed import Testbed
from ...templates import TuningSpace, get_template

Params = dict[str, Any]
# After this many draws without a new configuration, none is taken to be left near the best.
_MAX_DRAWS = 2000
_NOTICEABLE_GAIN = 0.02


def climb(
    testbed: Testbed, space: TuningSpace, hints: Sequence[Params], tell: Callable[[Params, int], None]
) -> None:
    """After each configuration, `tell` gets the fastest right one so far, and how many were tried."""
    best: Params = {}
    best_ms = None
    candidates = _candidates(space, testbed.sizes, hints, lambda: best)
    for count, params in enumerate(candidates, 1):
        try:
            time_ms = testbed.measure(params, to_beat_ms=best_ms)["time_ms"]  # which checks it first
        except (Overrun, DeviceFault):
            raise  # nothing that this process measures can be trusted any more
        except KernelError:
            time_ms = None
        if time_ms and not best_ms:
            best, best_ms = params, time_ms
        elif time_ms and best_ms and time_ms < best_ms:
            # The machine may have drifted since the best was timed.
            held, new = testbed.time_plans([testbed.check(best), testbed.check(params)])
            best_ms = held["time_ms"]
            if new["time_ms"] < best_ms * (1 - _NOTICEABLE_GAIN):
                best, best_ms = params, new["time_ms"]
        if best:
            tell(best, count)


def _candidates(
    space: TuningSpace, sizes: Mapping[str, int], hints: Sequence[Params], best: Callable[[], Params]
) -> Iterator[Params]:
    """The template's suggestions, those `hints` that are in its space, and then changes of the best."""
    rng, tried = Random(0), []

    def is_new(params: Params) -> bool:
        return params not in tried and satisfies(space.constraints, {**sizes, **params})

    for params in (*space.starts, *(hint for hint in hints if _completed(space, hint, rng) == hint)):
        if is_new(params):
            tried.append(params)
            yield params
    while best():
        draws = (_changed(space, best(), rng) for _ in range(_MAX_DRAWS))
        if (found := next(filter(is_new, draws), None)) is None:
            return
        tried.append(found)
        yield found


def _changed(space: TuningSpace, params: Params, rng: Random) -> Params:
    dropped = rng.sample(sorted(params), min(rng.choice((1, 1, 2)), len(params)))
    return _completed(space, {name: value for name, value in params.items() if name not in dropped}, rng)


def _completed(space: TuningSpace, given: Params, rng: Random) -> Params:
    """With a random value for each parameter that applies and has no allowed one."""
    params: Params = {}
    for name, spec in space.parameters.items():
        choices, when = (spec["choices"], spec.get("when")) if isinstance(spec, Mapping) else (spec, None)
        if when is None or _holds(when, params):
            params[name] = given[name] if name in given and given[name] in choices else rng.choice(choices)
    return params


def _holds(condition: str, params: Params) -> bool:
    try:
        return bool(parse(condition)(params))
    except ExpressionError:
        return False


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the parent never writes, so this returns when it has gone
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    # Drivers print too, so the reports get a stream of their own.
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    order = json.loads(sys.argv[1])
    device, template = open_device(order["device"]), get_template(order["operation"])
    if device.info.kind != order["kind"]:
        sys.exit(f"{order['device']} is not {order['kind']} in a new process")
    climb(
        Testbed(device, template, order["dtype"], order["sizes"]),
        template.space(device.info, order["dtype"], order["sizes"]),
        order["hints"],
        lambda params, count: print(json.dumps({"params": params, "tried": count}), file=reports),
    )


if __name__ == "__main__":
    main()
