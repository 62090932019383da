"""Hadoop's file systems, through the client that Spark ships: a small JVM, and no Spark session."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import distribution
from typing import Any, BinaryIO

from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from py4j.protocol import Py4JJavaError

from rowknit.errors import RowknitError, UsageError
from rowknit.local.java import java

_CHUNK = 4 * 2**20


class Hadoop:
    def __init__(self, jvm: Any) -> None:
        self._package, self._settings = jvm.org.apache.hadoop, jvm.org.apache.hadoop.conf.Configuration()

    def files(self, pattern: str) -> Iterator[tuple[str, int, Callable[[], BinaryIO]]]:
        """The path, size and opener of each file that matches, or is in a folder that does."""
        with _explained(pattern):
            path = self._package.fs.Path(pattern)
            system = path.getFileSystem(self._settings)
            for match in system.globStatus(path) or ():
                for status in sorted(system.listStatus(match.getPath()), key=lambda each: each.getPath().getName()):
                    name = status.getPath().toString()
                    if status.isDirectory() and not status.getPath().getName().startswith(("_", ".")):
                        raise UsageError(f"{name} is a folder inside a folder; name its files, as in {pattern}/*")
                    yield name, status.getLen(), partial(_open, name, system, status.getPath())


@contextmanager
def hadoop() -> Iterator[Hadoop]:
    """It takes its settings from $HADOOP_CONF_DIR, and its jars from $SPARK_HOME or else the installed pyspark."""
    home = os.environ.get("SPARK_HOME") or distribution("pyspark").locate_file("pyspark")
    classpath = os.pathsep.join(filter(None, (os.environ.get("HADOOP_CONF_DIR"), f"{home}/jars/*")))
    flags = ["-Xmx256m", "-XX:+UseSerialGC"]
    port, token, process = launch_gateway(
        classpath=classpath, javaopts=flags, java_path=java(), die_on_exit=True, enable_auth=True, return_proc=True
    )
    gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))
    try:
        yield Hadoop(gateway.jvm)
    finally:
        gateway.close()
        process.kill()
        process.wait()


class _Stream(io.RawIOBase):
    def __init__(self, name: str, stream: Any) -> None:
        self._name, self._stream, self._chunk, self._read = name, stream, io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """A call to the JVM can take 40 ms, so it fetches much more than a text reader asks for."""
        if not (size := self._chunk.readinto(buffer)):
            with _explained(self._name):
                self._chunk = io.BytesIO(self._stream.readNBytes(_CHUNK))
            size = self._chunk.readinto(buffer)
        self._read += size
        return size

    def tell(self) -> int:
        return self._read

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


def _open(name: str, system: Any, path: Any) -> BinaryIO:
    with _explained(name):
        return io.BufferedReader(_Stream(name, system.open(path)))


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        raise RowknitError(f"{path}: {str(error.java_exception.getMessage()).splitlines()[0]}") from None
