import json
import textwrap
from contextlib import chdir

import pyarrow
import pyarrow.parquet
from click.testing import CliRunner

from rowknit.cli.main import cli


class Workshop:
    """A folder with a project that has one flow, and no servers."""

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            pyarrow.parquet.write_table(pyarrow.table(content), file)

    def command(self, flow, *arguments):
        flow = json.dumps(flow) if isinstance(flow, dict) else textwrap.dedent(flow)
        self.write("rowknit.yaml", f"name: shop\nflows:\n  f:\n{textwrap.indent(flow, '    ')}")
        with chdir(self.folder):
            result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def run(self, flow, *options):
        """The counts of each stage, by its place."""
        printed = self.command(flow, "flow", "f", "--json", "--max-rejects", "100", *options).stdout
        return {stage.pop("at"): stage for stage in map(json.loads, printed.splitlines())}

    def rows(self, origin, *steps):
        """What these steps make of that source."""
        self.run({"from": origin, "steps": list(steps), "to": {"parquet": "out"}})
        return self.read("out")

    def read(self, name):
        return in_order(pyarrow.parquet.read_table(self.folder / name).to_pylist())

    def files(self, name):
        files = (file for file in (self.folder / name).rglob("*") if file.is_file())
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in files}


def in_order(rows):
    return sorted(rows, key=repr)
