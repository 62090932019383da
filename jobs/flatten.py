"""spark-submit entry for `rowknit run flatten`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["run", "flatten", *sys.argv[1:]])
