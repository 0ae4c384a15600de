#!/usr/bin/env python3
from scheduler_project.__main__ import main

if __name__ == "__main__":
    main()
