"""The long-running processes, and `spark serve`, which keeps one of each."""
