"""The bundle's commands: `python3 run.py --help`."""

import os
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    try:
        from kdkit_runtime.commands import main
    except Exception as error:  # the code that verifies the checksums is itself cut short
        print(f"error: {folder} is damaged; copy it again ({error})", file=sys.stderr)
        sys.exit(2)
    sys.exit(main(folder, sys.argv[1:]))
