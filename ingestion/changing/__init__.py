"""The only code that changes a mailbox. Update Emails uses it, and nothing else may."""
