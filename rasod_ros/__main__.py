"""`python -m rasod_ros`, which is also the entry point of `torchrun -m rasod_ros train`."""

import sys

from rasod_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
