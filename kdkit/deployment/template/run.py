"""The bundle's commands: `python3 run.py --help`."""

import os
import sys

from kdkit_runtime.commands import main

if __name__ == "__main__":
    sys.exit(main(os.path.dirname(os.path.abspath(__file__)), sys.argv[1:]))
