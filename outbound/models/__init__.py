from outbound.models.copies import Copy
from outbound.models.sent import KeptMessage, SentEmail, SentState

__all__ = ["Copy", "KeptMessage", "SentEmail", "SentState"]
