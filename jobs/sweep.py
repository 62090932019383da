"""spark-submit entry for `rowknit sweep`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
