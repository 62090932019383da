"""spark-submit entry for `rowknit run archive`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["run", "archive", *sys.argv[1:]])
