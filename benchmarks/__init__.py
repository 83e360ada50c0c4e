"""Benchmarks: a package for each, and the modules that they share."""
