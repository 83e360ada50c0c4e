"""Expected deliveries: what should arrive, by when, and whether it did."""
