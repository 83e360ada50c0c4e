"""Saving a mailbox from Dovecot, beside other tools that do so."""
