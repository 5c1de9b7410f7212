"""Completion in the shell. It runs at every Tab, so it imports nothing heavy."""

import click
from click.shell_completion import CompletionItem, get_completion_class

from tunewright_trainables.summaries import SUMMARIES

# Named again here, since `tunewright.export` imports NumPy and the profiles' code.
FORMAT_NAMES = ("yaml", "json", "csv", "t4", "tensorboard", "profiles", "c", "isaac", "model")


def folders(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def formats(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in FORMAT_NAMES if name.startswith(typed.lower())]


def built_ins(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [
        CompletionItem(name, help=line) for name, line in SUMMARIES.items() if name.startswith(typed.lower())
    ]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands.

    \b
    bash, in ~/.bashrc:    eval "$(tunewright completion bash)"
    zsh, after compinit:   eval "$(tunewright completion zsh)"
    fish, in config.fish:  tunewright completion fish | source
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "tunewright", "_TUNEWRIGHT_COMPLETE").source())


COMMANDS = (completion,)
