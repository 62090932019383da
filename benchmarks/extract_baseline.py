"""python extract_baseline.py RECORDS.jsonl FOLDER [POSTGRES_URL]: dlt, at its quickest settings for two cores."""

import os
import sys
from collections.abc import Iterator
from itertools import islice

os.environ |= {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "NORMALIZE__WORKERS": str(os.cpu_count()),
    "DATA_WRITER__FILE_MAX_ITEMS": "100000",  # Each worker takes whole files.
    "DATA_WRITER__BUFFER_MAX_ITEMS": "10000",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
}

import dlt
from dlt.common import json


def records(file: str) -> Iterator[list[object]]:
    with open(file, "rb") as lines:
        while page := list(map(json.loadb, islice(lines, 10_000))):
            yield page


def main(file: str, folder: str, database: str = "") -> None:
    """Its files destination has no history model, so there it only appends."""
    destination = dlt.destinations.postgres(database) if database else dlt.destinations.filesystem(f"{folder}/out")
    dlt.pipeline("bench", f"{folder}/state", destination=destination, dataset_name=os.path.basename(folder)).run(
        records(file),
        table_name="customer",
        write_disposition={"disposition": "merge", "strategy": "scd2"} if database else "append",
        loader_file_format="csv" if database else "parquet",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
