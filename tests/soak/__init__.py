"""`make soak`: mail keeps arriving while SPARK and its servers are broken."""
