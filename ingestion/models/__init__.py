from ingestion.models.emails import (
    Attachment,
    Automation,
    Deferred,
    DeletedEmail,
    Demand,
    EmailWords,
    Lock,
    SavedEmail,
    SenderVerdict,
)
from ingestion.models.inbound import InboundEndpoint, InboundReceipt
from ingestion.models.ledger import Fate, Folder, Ledger, Listed, Outcome
from ingestion.models.mailboxes import Delivery, Mailbox

__all__ = [
    "Attachment",
    "Automation",
    "Deferred",
    "DeletedEmail",
    "Delivery",
    "Demand",
    "EmailWords",
    "Fate",
    "Folder",
    "InboundEndpoint",
    "InboundReceipt",
    "Ledger",
    "Listed",
    "Lock",
    "Mailbox",
    "Outcome",
    "SavedEmail",
    "SenderVerdict",
]
