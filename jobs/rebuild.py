"""spark-submit entry for `rowknit rebuild`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["rebuild", *sys.argv[1:]])
