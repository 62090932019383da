"""A real HDFS on loopback: Hadoop's own cluster of one name node and one data node."""

import os
from importlib.resources import files
from pathlib import Path
from string import Template

from rowknit.local.jars import HDFS
from rowknit.local.java import java
from rowknit.local.process import HOST, Server, free_port

_USUAL_PORT = 8020


class Hdfs:
    def __init__(self, folder: Path) -> None:
        self.server = Server("HDFS", folder.absolute() / "hdfs")
        self.settings = self.server.folder / "conf"  # For HADOOP_CONF_DIR.

    def up(self) -> str:
        """Returns its URI. It keeps its port and its files from one start to the next."""
        folder, running = self.server.folder, self.server.process()
        ready, kept = folder / "ready.json", folder / "port"
        port = int(kept.read_text()) if kept.exists() else _USUAL_PORT
        if not running:
            port = free_port(port)
            self.settings.mkdir(parents=True, exist_ok=True)
            text = (files("rowknit._conf") / "local" / "core-site.xml").read_text()
            (self.settings / "core-site.xml").write_text(Template(text).substitute(port=port))
            kept.write_text(str(port))
            ready.unlink(missing_ok=True)
            jvm = [java(), "-Xmx512m", f"-Dtest.build.data={folder}", "-cp", f"{HDFS.folder()}/*"]
            cluster = [
                "org.apache.hadoop.test.MiniDFSClusterManager",
                "-nnport",
                str(port),
                "-writeDetails",
                ready.name,
            ]
            self.server.start([*jvm, *cluster, *([] if (folder / "dfs").exists() else ["-format"])])
        try:
            self.server.wait_for(port, ready.exists)
        except BaseException:
            self.server.stop()
            raise
        return f"hdfs://{HOST}:{port}"


def use_local_hdfs(project: Path) -> None:
    """While a project's own HDFS runs, `hdfs:///` means that one, unless HADOOP_CONF_DIR names another."""
    if (hdfs := Hdfs(project / ".rowknit")).server.process():
        os.environ.setdefault("HADOOP_CONF_DIR", str(hdfs.settings))
