from monitoring.models.expectations import DeliveryState, DueDay, Expectation, Holiday
from monitoring.models.reconciliation import Reconciliation, Standing

__all__ = ["DeliveryState", "DueDay", "Expectation", "Holiday", "Reconciliation", "Standing"]
