"""What every client command has: a server, a terminal, `--json`, and errors as one line."""

import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from bnserve.errors import BnserveError


def client_command(name: str | None = None) -> Callable[[Callable[..., None]], click.Command]:
    """The function takes an `Api` and a `Terminal` before its own options."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run(as_json: bool, **options: Any) -> None:
            # httpx would import its own command line, which takes longer than all the rest of it. None
            # tells Python that the module is absent, and httpx does without.
            sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
            from bnserve_cli.api import Api
            from bnserve_cli.terminal import Terminal, printable

            usual = signal.signal(signal.SIGTERM, _exit)  # so that a partial output file is removed
            try:
                with Api() as api:
                    function(api, Terminal(as_json), **options)
            except BrokenPipeError:
                raise  # click ends quietly
            except (BnserveError, OSError) as error:
                raise click.ClickException(printable(error)) from None
            finally:
                signal.signal(signal.SIGTERM, usual)

        command = click.command(name)(run)
        command.params.append(
            click.Option(["--json", "as_json"], is_flag=True, help="Print the answer as JSON.")
        )
        return command

    return decorate


def _exit(number: int, _: object) -> None:
    sys.exit(128 + number)
