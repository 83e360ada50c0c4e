"""Deleting saved email on purpose, for good."""
