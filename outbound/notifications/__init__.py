"""Tells people and webhooks of events and faults. The database holds all that is due."""
