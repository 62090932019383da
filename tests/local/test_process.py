import sys

import pytest

from rowknit.errors import RowknitError
from rowknit.local.process import Server, free_port


def test_a_process_that_only_shares_the_id_is_not_stopped(tmp_path):
    server = Server("Sleeper", tmp_path)
    server.start([sys.executable, "-c", "import time; time.sleep(60)"])
    process, record = server.process(), (tmp_path / "pid").read_text()
    (tmp_path / "pid").write_text(f"{process.pid} -100")
    assert not server.stop()
    (tmp_path / "pid").write_text(record)
    assert server.process() == process
    assert server.stop()
    assert server.process() is None


def test_a_server_that_dies_points_to_its_log(tmp_path):
    server = Server("Quitter", tmp_path)
    server.start([sys.executable, "-c", "raise SystemExit('no room')"])
    with pytest.raises(RowknitError, match=r"Quitter did not start .*server\.log"):
        server.wait_for(free_port())
    assert "no room" in server.log.read_text()
