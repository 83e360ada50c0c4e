"""The places that Copy Files writes to. Each is one module and one registration."""
