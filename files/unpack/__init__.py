"""Takes the files out of containers. See docs/unpacking.md. Nothing here uses the database."""
