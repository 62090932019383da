"""spark-submit entry for `rowknit run ingest`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["run", "ingest", *sys.argv[1:]])
