"""An outside package with actions that make rows, fail, wait and crash. Name it in SPARK_APPS."""
