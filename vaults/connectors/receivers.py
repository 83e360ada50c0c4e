"""The setting that says whose Authentication-Results header a mailbox may be judged by."""

from typing import Annotated

from pydantic import Field

GMAIL, MICROSOFT, NO_RECEIVER = "mx.google.com", "microsoft", "none"

TrustedReceiver = Annotated[
    str,
    Field(
        max_length=253,
        pattern=r"^[\w.-]*$",
        title="Trusted receiver",
        description="The name that the server puts first in the Authentication-Results header "
        "of every email, `microsoft` for Exchange Online, or `none`.",
        json_schema_extra={"advanced": True},
    ),
]
