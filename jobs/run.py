"""spark-submit entry for `rowknit run`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
