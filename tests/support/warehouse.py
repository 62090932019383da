"""Reading an extract's tables with none of Spark's code."""

import csv
import json
from collections import Counter

import psycopg
import pyarrow.parquet
from deltalake import DeltaTable
from psycopg import rows, sql


class Warehouse:
    def __init__(self, shop, port=None):
        self.shop, self.port, self.folder = shop, port, shop.file.parent

    def extract(self, name, *flags):
        lines = self.shop.command("extract", name, "--json", "--max-rejects", "100", *flags).splitlines()
        return json.loads(lines[0])

    def delta(self, path):
        return DeltaTable(self.folder / path).to_pyarrow_table().to_pylist()

    def parquet(self, path):
        return pyarrow.parquet.read_table(self.folder / path).to_pylist()

    def csv(self, path):
        texts = (file.read_bytes().decode() for file in (self.folder / path).glob("part-*"))
        return [row for text in texts for row in csv.DictReader(text.splitlines(keepends=True))]

    def manifest(self, path):
        return json.loads((self.folder / path / "_manifest.json").read_text())["tables"]

    def postgres(self, table):
        return self.execute(sql.SQL("select * from {}").format(sql.Identifier(self.shop.name, table)))

    def execute(self, query):
        with psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", row_factory=rows.dict_row) as database:
            cursor = database.execute(query)
            return cursor.fetchall() if cursor.description else None


def in_postgres(port, more=""):
    return f"{{jdbc: {{url: 'jdbc:postgresql://127.0.0.1:{port}/postgres', username: postgres}}, schema: '@', {more}}}"


def picked(found, *columns):
    return Counter(tuple(row[name] for name in columns) for row in found)
