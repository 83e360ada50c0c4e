"""For services that read the recipients from the headers, and answer for all of them at once."""

from collections.abc import Callable
from email import policy
from email.parser import BytesHeaderParser

from outbound.email.transports.base import Handover, Outgoing
from vaults.errors import Unanswered

HEADERS = policy.SMTPUTF8.clone(refold_source="none")


def addressed(message: Outgoing) -> bytes:
    """With headers that name its recipients and nobody else. The service takes Bcc out again."""
    head, _, body = message.raw.partition(b"\r\n\r\n")
    headers = BytesHeaderParser(policy=HEADERS).parsebytes(head)
    due = {each.lower() for each in message.recipients}
    for name in ("To", "Cc"):
        named = headers[name].addresses if name in headers else ()
        # When it is sent again to some, the others must not get it twice.
        kept = [each for each in named if each.addr_spec.lower() in due]
        if len(kept) < len(named):
            del headers[name]
            if kept:
                headers[name] = kept
    if message.bcc:
        headers["Bcc"] = ", ".join(message.bcc)
    return b"".join([*(HEADERS.fold_binary(*each) for each in headers.raw_items()), b"\r\n", body])


def for_everyone(
    message: Outgoing, hand_over: Callable[[], Handover], refusal: type[Exception]
) -> dict[str, Handover]:
    try:
        outcome = hand_over()
    except refusal as fault:
        outcome = Handover("refused", str(fault))
    except Unanswered as fault:
        outcome = Handover("uncertain", f"{fault} It may have gone: look in the sent mail.")
    return dict.fromkeys(message.recipients, outcome)
