"""spark-submit entry for `rowknit flow`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["flow", *sys.argv[1:]])
