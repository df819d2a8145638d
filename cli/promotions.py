"""`livegate promotions`: requests that were already made."""

from typing import Annotated

import typer

from livegate.cli import following, options
from livegate.cli.resource import Resource
from livegate.cli.session import Session
from livegate.cli.status import OPEN, REQUEST_COLUMNS

promotions = Resource("request", "promotions", REQUEST_COLUMNS)
app = promotions.app
RequestId = Annotated[str, typer.Argument(metavar="REQUEST")]


@promotions.command("list")
def list_open(cli: Session, agent: options.AnyAgent = None, limit: options.Limit = 50) -> None:
    """List the open requests. `livegate history` has the rest."""
    rows = cli.rows(*(() if agent is None else ("agents", agent)), "promotions", most=limit, status=OPEN)
    cli.listing(rows, promotions.columns, "No request is open.")


@promotions.command()
def show(cli: Session, agent: options.Agent, request_id: RequestId) -> None:
    """Show a request, with its checks and its evidence as it was judged."""
    request = cli.client.promotion(agent, request_id)
    cli.give(request)
    if not cli.quiet:
        following.show_request(cli, request)


@promotions.command()
def wait(
    cli: Session, agent: options.Agent, request_id: RequestId, timeout: following.Timeout = None
) -> None:
    """Wait until a request is final. Exits as `promote` does."""
    request = following.follow(
        cli, cli.client.promotion(agent, request_id), following.Patience(True, timeout)
    )
    cli.give(request)
    raise typer.Exit(following.exit_code(request))


@promotions.command()
def withdraw(cli: Session, agent: options.Agent, request_id: RequestId) -> None:
    """Take back an open request, which closes its approval."""
    request = cli.client.withdraw(agent, request_id)
    cli.done(request, request.summary)
