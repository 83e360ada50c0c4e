"""Each module hands out a signed-in client for one kind of connection."""
