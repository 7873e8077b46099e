"""`python -m theorykit`."""

import sys

from theorykit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
