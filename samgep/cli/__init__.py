"""The command line. Each public module here is one command: its `command` function or Typer app."""

import pkgutil
import sys
import warnings
from importlib import import_module

import typer

from samgep._errors import InputError, MissingExtraError

app = typer.Typer(
    help="When did each patient relapse? Phenotyping of longitudinal health records from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    # Rich tracebacks can print local variables, which hold patient data.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        _command = import_module(f"{__name__}.{_module.name}").command
        _name = _module.name.replace("_", "-")
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name)
        else:
            app.command(_name)(_command)


@app.callback()
def _root() -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command; what the user can fix is one message and exit status 1."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(arguments, prog_name="samgep")
    except (InputError, MissingExtraError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
