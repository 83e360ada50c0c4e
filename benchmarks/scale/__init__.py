"""SPARK alone: as mailboxes grow, workers are added and messages get huge."""
