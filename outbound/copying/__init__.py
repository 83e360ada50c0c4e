"""Copy Files: what is copied, under which name, and how it happens only once."""
