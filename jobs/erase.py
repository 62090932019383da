"""spark-submit entry for `rowknit erase`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["erase", *sys.argv[1:]])
