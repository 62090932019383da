"""spark-submit entry for `rowknit extract`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["extract", *sys.argv[1:]])
