from monitoring.models.expectations import DeliveryState, DueDay, Expectation, Holiday
from monitoring.models.health import HealthCheck, Symptom
from monitoring.models.reconciliation import Reconciliation, Standing

__all__ = [
    "DeliveryState",
    "DueDay",
    "Expectation",
    "HealthCheck",
    "Holiday",
    "Reconciliation",
    "Standing",
    "Symptom",
]
