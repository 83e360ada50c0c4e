"""Servers, sample mail and other tools for the tests and benchmarks."""
