from monitoring.models.reconciliation import Reconciliation, Standing

__all__ = ["Reconciliation", "Standing"]
