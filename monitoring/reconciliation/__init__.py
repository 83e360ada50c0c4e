"""Accounting for every message of a mailbox, and queueing what a workflow missed."""
