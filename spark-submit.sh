#!/usr/bin/env bash
# ./spark-submit.sh [spark options] JOB [job options]
# JOB is ingest, odm, archive, flatten, run (all four), rebuild, flow, extract, sweep or erase.
# Uses $SPARK_HOME if it is set, and otherwise the installed pyspark.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
for rowknit in "$here/.venv/bin/rowknit" "$here/rowknit" "$(command -v rowknit || true)"; do
  if [[ -f $rowknit ]]; then
    exec "$rowknit" submit "$@"
  fi
done
echo "rowknit is not installed; run 'make install' in its checkout" >&2
exit 2
