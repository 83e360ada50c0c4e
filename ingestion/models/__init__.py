from ingestion.models.checks import MailboxCheck, Outage, Turn, Watch
from ingestion.models.emails import (
    Deferred,
    Lock,
)
from ingestion.models.inbound import InboundEndpoint, InboundReceipt
from ingestion.models.ledger import Fate, Folder, Ledger, Listed, Outcome
from ingestion.models.mailboxes import Delivery

__all__ = [
    "Deferred",
    "Delivery",
    "Fate",
    "Folder",
    "InboundEndpoint",
    "InboundReceipt",
    "Ledger",
    "Listed",
    "Lock",
    "MailboxCheck",
    "Outage",
    "Outcome",
    "Turn",
    "Watch",
]
