"""One program for each contender. Each imports only what its own environment has."""
