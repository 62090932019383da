"""The starter project."""

from importlib.resources import files
from pathlib import Path

from rowknit.errors import UsageError

CONFIG_FILE = "rowknit.yaml"
FIRST_COMMANDS = (
    "local up",
    "publish customer customers.csv",
    "publish purchase purchases.csv",
    "publish customer_rt changes.jsonl",
    "publish web.events events.jsonl",
    "run --once",
    "get C1",
    "flow calls",
    "extract history",
    "status",
    'sql "select content.user.platform, content.event_type from raw_web_events"',
    "local down",
)


def init(config_file: Path) -> list[Path]:
    """Write the configuration, with sample data beside it. Nothing is overwritten."""
    folder = config_file.parent
    starter = sorted((files("rowknit._conf") / "starter").iterdir(), key=lambda file: file.name)
    contents = {config_file if file.name == CONFIG_FILE else folder / file.name: file.read_text() for file in starter}
    if taken := [str(path) for path in contents if path.exists()]:
        raise UsageError(f"{', '.join(taken)}: already there; choose another folder, as in `rowknit init NAME`")
    if not (folder / ".gitignore").exists():
        contents[folder / ".gitignore"] = "/.rowknit/\n/data/\n"
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        path.write_text(text)
    return list(contents)
