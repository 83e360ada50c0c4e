from outbound.models.copies import Copy
from outbound.models.notifications import Fault, Notification, Subscription
from outbound.models.sent import KeptMessage, SentEmail, SentState

__all__ = ["Copy", "Fault", "KeptMessage", "Notification", "SentEmail", "SentState", "Subscription"]
