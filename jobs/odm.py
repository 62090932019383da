"""spark-submit entry for `rowknit run odm`."""

import sys

from rowknit.cli.main import main

if __name__ == "__main__":
    main(["run", "odm", *sys.argv[1:]])
