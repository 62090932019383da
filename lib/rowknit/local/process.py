"""One background server, known by its process id and start time, so that no other process is ever stopped."""

import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from rowknit.errors import RowknitError

HOST = "127.0.0.1"
START_SECONDS = 180
STOP_SECONDS = 60


@dataclass(frozen=True)
class Server:
    name: str
    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    def process(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, psutil.Error):
            pid, started = (self.folder / "pid").read_text().split()
            process = psutil.Process(int(pid))
            if abs(_age_of_machine_at_start(process) - float(started)) < 1 and _alive(process):
                return process
        return None

    def start(self, command: list[str]) -> None:
        with self.log.open("a") as log:
            child = psutil.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        (self.folder / "pid").write_text(f"{child.pid} {_age_of_machine_at_start(child)}")

    def wait_for(self, port: int, ready: Callable[[], bool] = lambda: True) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not (listening(port) and ready()):
            if not self.process() or time.monotonic() > deadline:
                raise RowknitError(f"{self.name} did not start on port {port}; see {self.log}")
            time.sleep(0.2)

    def stop(self) -> bool:
        """Returns whether it was running."""
        if not (process := self.process()):
            return False
        process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        while _alive(process):
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.1)
        return True


def _age_of_machine_at_start(process: psutil.Process) -> float:
    """Unlike the start time itself, this stays the same when the clock is set."""
    return process.create_time() - psutil.boot_time()


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def free_port(wanted: int = 0) -> int:
    """That port if nothing holds it, or else any free one."""
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not wanted:
            raise
        return free_port()
