"""What programs and scripts may rely on, as plain data. Run at a release, it prints that release's record."""

import importlib
import inspect
import json

import click

# Besides these modules' `__all__`: what the manual names by its import path.
EXPORTING = ("tunewright", "tunewright.api", "tunewright.tune", "tunewright_kernels")
DOCUMENTED = {
    "tunewright.core.score": "Score Prior",
    "tunewright.core.trainable": "Trainable Evaluator Placement SpaceSpec Outline",
    "tunewright.core.trial": "Job TrialFailure",
    "tunewright.strategies": "STRATEGIES",
    "tunewright.strategies.base": "Strategy",
    "tunewright.core.options": "STRATEGY_NAMES",
    "tunewright.export": "Results",
    "tunewright_kernels.device": "Device DeviceInfo",
    "tunewright_kernels.discovery": "list_devices open_device",
    "tunewright_kernels.errors": "KernelError NoDeviceError UnsupportedError InvalidConfiguration BuildError "
    "WrongResult DeviceFault ProfilesError",
    "tunewright_kernels.recipe": "Recipe Launch",
    "tunewright_kernels.templates": "Template",
    "tunewright_trainables.corpus.vocabulary": "Vocabulary",
    "tunewright_trainables.models.base": "ModelTrainable",
    "tunewright_trainables.models.dense": "DenseLearner Task",
    "tunewright_trainables.models.evaluator": "ModelEvaluator",
    "tunewright_trainables.models.learner": "Learner",
    "tunewright_trainables.models.training": "train cross_validate",
}


def parameters(function):
    """Each one's name, kind and default. A default that is no plain value is only known to exist."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if value is None or isinstance(value, str | int | float) else "optional"

    found = inspect.signature(function).parameters.values()
    return [f"{each.name} {each.kind.name} {default(each.default)}" for each in found if each.name != "self"]


def members(name, value):
    """It and what it has of ours, each with its parameters, or None where it is not called."""
    yield name, parameters(value) if inspect.isfunction(value) else None
    if not inspect.isclass(value):
        return
    for owner in (each for each in value.__mro__ if each.__module__.startswith("tunewright")):
        for member in (*vars(owner), *vars(owner).get("__annotations__", ())):
            if member == "__init__" or not member.startswith("_"):
                found = getattr(value, member, None)
                is_called = inspect.isfunction(found) or inspect.ismethod(found)
                yield f"{name}.{member}", parameters(found) if is_called else None


def names():
    listed = {module: importlib.import_module(module).__all__ for module in EXPORTING}
    listed |= {module: text.split() for module, text in DOCUMENTED.items()}
    return {
        member: signature
        for module, own in listed.items()
        for name in own
        for member, signature in members(f"{module}:{name}", getattr(importlib.import_module(module), name))
    }


def commands(command=None, path="tunewright"):
    """For each command, its arguments in order and its flags, with what each takes."""
    command = command or importlib.import_module("tunewright.cli").main
    yield (
        path,
        [
            f"{'argument' if isinstance(each, click.Argument) else flag} "
            f"{0 if getattr(each, 'is_flag', False) else each.nargs} "
            f"{'required' if each.required else 'optional'}"
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
        ],
    )
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


if __name__ == "__main__":
    record = {"names": names(), "commands": dict(commands())}
    parts = (
        ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        for part in record.values()
    )
    print('{{"names": {{\n{}\n}},\n"commands": {{\n{}\n}}}}'.format(*parts))
