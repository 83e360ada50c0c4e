"""An outside action that spills its input in every way that can reach a log."""
