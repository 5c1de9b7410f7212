"""Describes the names of whichever CuPy is imported, as JSON.

With no argument it lists all the public ones. Otherwise it looks up those of the JSON argument.
"""

import importlib
import inspect
import json
import re
import sys

MODULES = ("cupy.cuda", "cupy.cuda.driver", "cupy.cuda.runtime", "cupy.cuda.cublas")


def public_names(module):
    for name, value in vars(module).copy().items():
        # cupy.cuda gathers its names from other modules. The others' imports are no part of their interface.
        is_own = module.__name__ in ("cupy.cuda", getattr(value, "__module__", module.__name__))
        if name.startswith("_") or inspect.ismodule(value) or not is_own:
            continue
        yield name
        if inspect.isclass(value) and not issubclass(value, BaseException):
            members = [*vars(value), *inspect.get_annotations(value)]
            yield from (f"{name}.{each}" for each in members if each[0] != "_" or each == "__cuda_stream__")


def parameters_of(function):
    """Compiled functions have their signature only in their docstring, if at all."""
    if header := re.match(r"[\w.]+\((.*?)\)", function.__doc__ or ""):
        names = [each.split("=")[0].split()[-1] for each in header[1].split(",") if each]
    elif inspect.isfunction(function) or inspect.ismethod(function):
        names = inspect.signature(function).parameters
    else:
        return None
    return [name for name in names if name not in ("self", "cls")]


def describe(module, path):
    owner, _, name = path.rpartition(".")
    owner = getattr(module, owner) if owner else module
    if name in inspect.get_annotations(owner) and not hasattr(owner, name):
        return None
    if name in vars(getattr(owner, "null", object)):  # only a stream itself has these
        return None
    value = getattr(owner, name)
    if inspect.isclass(value):
        return "error" if issubclass(value, RuntimeError) else "class"
    return value if isinstance(value, int) else parameters_of(value) if inspect.isroutine(value) else None


def load(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        # The real CuPy hands these out from its backends, cuBLAS's only once it has found NVIDIA's library.
        # The bindings themselves load without it.
        child = name.rpartition(".")[2]
        return importlib.import_module(f"cupy_backends.cuda.{'libs' if child == 'cublas' else 'api'}.{child}")


if __name__ == "__main__":
    wanted = json.loads(sys.argv[1]) if sys.argv[1:] else {name: public_names(load(name)) for name in MODULES}
    print(json.dumps({name: {path: describe(load(name), path) for path in wanted[name]} for name in wanted}))
