from vaults.connectors.microsoft.transport import BROKEN, BUSY, Reply
from vaults.errors import ConnectionFault, Unreachable

# Graph gives them with a 404, which must not pass for a message that is gone.
NO_MAILBOX = {
    "mailboxnotenabledforrestapi": (
        "{address} has no mailbox in this tenant: it is a guest, has no licence, or is kept on "
        "premises. Sign in at the tenant that holds the mailbox."
    ),
    "errorinvaliduser": "Microsoft knows no mailbox {address}. Check the address and the tenant.",
}


class BadLink(Unreachable):
    """A listing cannot be followed to its end."""


class GraphError(ConnectionFault):
    """One call failed for good. A caller that has another way can catch it."""

    status = 0

    @staticmethod
    def of(reply: Reply, address: str) -> "GraphError":
        answer = f"Microsoft answered {reply.summary} for {address}."
        if reply.ok or reply.status_code in (*BUSY, *BROKEN):
            error: GraphError = _PassingGraphError(f"{answer} Try again.")
        elif reply.status_code == 403:
            error = GraphError(
                f"{answer} Check the app's permissions and admin consent, and the rights to this "
                "mailbox in Exchange. A change can take 30 minutes."
            )
        else:
            error = GraphError(f"{answer} Check that the mailbox and folder are there, and open.")
        error.status = reply.status_code
        return error


class _PassingGraphError(GraphError, Unreachable):
    pass


def check_mailbox(reply: Reply, address: str) -> None:
    if meaning := NO_MAILBOX.get(reply.code.lower()):
        raise ConnectionFault(meaning.format(address=address))
