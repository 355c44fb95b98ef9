"""What all commands share: the options that reach a swarm, `--json`, and an event loop."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import anyio
import typer

from swarm_controller.cli.counter import showing_count
from swarm_controller.cli.jobs import ByJob
from swarm_controller.controller import Controller
from swarm_controller.store.access import Access
from swarm_host.entry import clean_up_on_ctrl_c
from swarm_host.terminal import exit_even_if_unread, say, say_json
from swarm_wire import __version__

if TYPE_CHECKING:
    from swarm_controller.members.membership import Membership

Command: TypeAlias = Callable[..., Awaitable[None]]

app = typer.Typer(cls=ByJob, rich_markup_mode=None, pretty_exceptions_enable=False)


@dataclass(frozen=True)
class Common:
    """Options that may come before the command or after it."""

    swarm_dir: Annotated[
        Path | None, typer.Option("--dir", help="The swarm's directory.  [env: SWARM_DIR]")
    ] = None
    url: Annotated[
        str | None, typer.Option(help="The broker, if it is elsewhere.  [env: SWARM_URL]")
    ] = None
    key_file: Annotated[
        Path | None, typer.Option(help="The controller's key.  [env: SWARM_KEY_FILE]")
    ] = None
    ca: Annotated[
        str | None, typer.Option(metavar="FILE", help="The CA of a TLS broker.  [env: SWARM_CA]")
    ] = None
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False

    def access(self) -> Access:
        return Access.find(self.swarm_dir, self.url, self.key_file, self.ca)

    def connect(self) -> AbstractAsyncContextManager[Controller]:
        return Controller.connect(self.swarm_dir, url=self.url, key_file=self.key_file, ca=self.ca)

    def membership(self) -> "Membership":
        from swarm_controller.members.membership import Membership

        return Membership(self.swarm_dir, url=self.url, key_file=self.key_file, ca=self.ca)

    def show(self, value: object, *lines: str) -> None:
        """Prints the value with `--json`, and the lines without."""
        if self.as_json:
            say_json(value)
        else:
            for line in lines:
                say(line)


_COMMON = inspect.signature(Common).parameters
_BY_NAME = inspect.Parameter.KEYWORD_ONLY


def command(
    name: str | None = None,
    *,
    group: typer.Typer = app,
    stays: bool = False,
    options: Sequence[inspect.Parameter] = (),
    **how: Any,
) -> Callable[[Command], Command]:
    """Registers an async function whose first parameter is a `Common`.

    One that `stays` runs until it is stopped, so nobody is waiting to hear how far it has got.
    `options` go to its `**` parameter.
    """

    def register(function: Command) -> Command:
        def run(context: typer.Context, **given: Any) -> None:
            if stays:
                exit_even_if_unread()
            with nullcontext() if stays else showing_count():
                clean_up_on_ctrl_c()
                anyio.run(partial(function, _take_common(context, given), **given))

        run.__module__ = function.__module__
        _, *named = inspect.signature(function).parameters.values()
        own = [*(one for one in named if one.kind is not one.VAR_KEYWORD), *options]
        word = name or function.__name__.replace("_", "-")
        group.command(word, help=inspect.getdoc(function), **how)(_declare(run, own))
        return function

    return register


def take_common_in(group: typer.Typer, help_text: str, default: Command | None = None) -> None:
    """Lets the common options come before a group's command. With no command, `default` runs."""

    def run(context: typer.Context, **given: Any) -> None:
        context.obj = _take_common(context, given)
        if context.invoked_subcommand is None and default:
            anyio.run(default, context.obj)
        elif context.invoked_subcommand is None:
            typer.echo(context.get_help(), err=True)
            raise typer.Exit(2)

    run.__module__ = (default or run).__module__
    version = inspect.Parameter(
        "version", _BY_NAME, default=False, annotation=Annotated[bool, _VERSION]
    )
    own = [version] if group is app else []
    group.callback(help=help_text, invoke_without_command=True)(_declare(run, own))


def _declare(run: Callable[..., None], own: list[inspect.Parameter]) -> Callable[..., None]:
    """typer learns a function's options from its signature."""
    context = inspect.Parameter("context", _BY_NAME, annotation=typer.Context)
    parameters = [one.replace(kind=_BY_NAME) for one in (context, *own, *_COMMON.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _take_common(context: typer.Context, given: dict[str, Any]) -> Common:
    earlier = context.obj or Common()
    return Common(**{name: given.pop(name) or getattr(earlier, name) for name in _COMMON})


def _print_version(asked: bool) -> None:
    if asked:
        say(f"hive-swarm {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version.")
take_common_in(app, "Run a swarm of coding agents.")
