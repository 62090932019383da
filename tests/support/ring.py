"""Three Cassandra nodes, on three loopback addresses."""

from contextlib import contextmanager
from importlib.resources import files
from string import Template

from cassandra.cluster import Cluster

from rowknit.local.process import Server, free_port
from rowknit.local.servers import cassandra_command
from tests.support.commands import wait_until


@contextmanager
def ring(folder):
    port, nodes = free_port(), [Server("Cassandra", folder / f"node{number}") for number in (1, 2, 3)]
    templates = files("rowknit._conf") / "local"
    text = Template((templates / "cassandra.yaml").read_text()).substitute(
        port=port, storage_port=free_port(), sync="batch"
    )
    try:
        for number, node in enumerate(nodes, 1):
            own = text.replace("_address: 127.0.0.1", f"_address: 127.0.0.{number}")
            own = own.replace("initial_token: 0", f"initial_token: {(number - 2) * 2**64 // 3}\nauto_bootstrap: false")
            node.folder.mkdir()
            (node.folder / "cassandra.yaml").write_text(own)
            (node.folder / "logback.xml").write_text((templates / "logback.xml").read_text())
            node.start(
                cassandra_command(node.folder, ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-Dcassandra.ring_delay_ms=5000"])
            )
            if number == 1:
                node.wait_for(port)
        wait_until(lambda: _serving(port) == 3)
        yield port, nodes
    finally:
        for process in filter(None, map(Server.process, nodes)):
            process.kill()


def _serving(port):
    with Cluster(["127.0.0.1"], port, protocol_version=4) as cluster:
        return len(cluster.connect(wait_for_all_pools=True).get_pools())
