"""Readers of file formats. They take bytes, and know nothing of the database."""
