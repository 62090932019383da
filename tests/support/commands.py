"""rowknit as users call it: in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from rowknit.io.spark import QUICK_COMPILER

CHECKOUT = Path(__file__).parents[2]
DATA = Path(os.environ.get("ROWKNIT_TEST_DATA", CHECKOUT.parent / "shared" / "data"))  # Public data sets.
ROWKNIT = Path(sys.executable).with_name("rowknit")
SOON = {"JAVA_TOOL_OPTIONS": " ".join(QUICK_COMPILER)}  # These JVMs end before an optimising compiler pays.


def call(*arguments, program=ROWKNIT, cwd=None, **environment):
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run([program, *arguments], cwd=cwd, env=variables, capture_output=True, text=True)


def succeed(*arguments, **options):
    result = call(*arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@contextmanager
def running(shop, *arguments):
    """It is killed at the end. Its output is in the file `process.log`."""
    command, log = [ROWKNIT, *arguments, "-c", shop.file], shop.file.with_name(f"{time.monotonic_ns()}.log")
    with log.open("w") as output:
        process = subprocess.Popen(command, start_new_session=True, stdout=output, stderr=output, env=os.environ | SOON)
    process.log = log
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The group that this started: Python and its JVM.
        process.wait()
        print(log.read_text())


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
