"""The entry point. A command's module is imported only when that command runs, so `--help` stays quick."""

import importlib
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from livegate.core.errors import LivegateError

# name: ("module:attribute" under livegate.cli, help). The attribute is a function or a `typer.Typer` group.
COMMANDS = {
    "demo": ("demo:demo", "Play a whole release through the real server and workers."),
    "up": ("processes:up", "Run everything in one process, on SQLite, with no Redis."),
    "check": ("check:check", "Judge result files against a policy file, with no server."),
    "evals": ("evals:app", "Compare, upload and read eval runs."),
    "web": ("processes:web", "Serve the API and the console."),
    "worker": ("processes:worker", "Fetch eval runs, decide promotions and deliver events."),
    "scheduler": ("processes:scheduler", "Sweep up due, superseded and expired work."),
    "migrate": ("processes:migrate", "Bring the database up to date, and make the first admin."),
}


class LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """A stand-in that carries only the help line, for listings."""
        return TyperGroup(name=cmd_name, help=COMMANDS[cmd_name][1]) if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        return name, _load(name) if name and command else command, rest


def _load(name: str) -> Any:
    module, attribute = COMMANDS[name][0].split(":")
    target = getattr(importlib.import_module(f"livegate.cli.{module}"), attribute)
    if isinstance(target, typer.Typer):
        return typer.main.get_group(target)
    single = typer.Typer(add_completion=False)
    single.command(name)(target)
    return typer.main.get_command(single)


app = typer.Typer(cls=LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Decide which version of an agent is live where, on evidence and approval."""


def main() -> None:
    try:
        app(prog_name="livegate")
    except LivegateError as error:
        print(f"livegate: {error.message}", file=sys.stderr)
        sys.exit(1)
