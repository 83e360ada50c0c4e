#!/usr/bin/env python3
from spark.cli import main

if __name__ == "__main__":
    main()
