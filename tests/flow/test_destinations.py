import pytest

from rowknit.errors import RowknitError, UsageError
from rowknit.flow.folders import Folder

IN = {"csv": "in.csv", "fields": {"n": "int", "code": "string"}}


@pytest.mark.parametrize("kind", ["csv", "parquet", "delta"])
def test_replace_and_append_with_partitions(shop, kind):
    flow = {"from": IN, "to": {kind: "kept", "partition_by": "CODE"}}
    for rows, mode in (("0,old", {}), ("1,007\n2,a/b c%", {}), ("3,007\n4,", {"mode": "append"})):
        shop.write("in.csv", f"n,code\n{rows}\n")
        shop.run(flow | {"to": flow["to"] | mode})
    back = shop.rows({kind: "kept"} | ({"fields": IN["fields"]} if kind == "csv" else {}))
    assert [(row["n"], row["code"]) for row in back] == [(1, "007"), (2, "a/b c%"), (3, "007"), (4, None)]
    with pytest.raises(UsageError, match="has other columns"):
        shop.run(flow | {"steps": [{"set": {"more": "1"}}], "to": flow["to"] | {"mode": "append"}})
    if kind != "delta":
        assert {name.rpartition("/")[2][:5] for name in shop.files("kept")} == {"part-", "_SUCC", "_rowk"}
        return
    with pytest.raises(UsageError, match="is a Delta table"):
        shop.rows({"parquet": "kept/code=007"})


def test_a_failed_run_leaves_every_output_whole(shop, monkeypatch):
    to = [{"delta": "out/d"}, {"csv": "out/a"}, {"parquet": "out/b", "steps": [{"require": "n < 5"}]}]
    flow = {"from": IN, "to": to}
    shop.write("in.csv", "n,code\n1,a\n")
    shop.run(flow)
    before = shop.files("out")
    shop.write("in.csv", "n,code\n2,a\n7,a\n")
    with pytest.raises(RowknitError, match=r"in.csv:3 require: n < 5"):
        shop.run(flow)
    assert shop.files("out") == before

    def commit_only_once(self, undo, commit=Folder.commit):
        monkeypatch.setattr(Folder, "commit", lambda *_: (shop / "nothing").rename(shop / "else"))
        commit(self, undo)

    shop.write("in.csv", "n,code\n2,a\n")
    monkeypatch.setattr(Folder, "commit", commit_only_once)
    with pytest.raises(FileNotFoundError):
        shop.run(flow)
    monkeypatch.undo()
    assert shop.files("out/a") | shop.files("out/b") == {n: c for n, c in before.items() if not n.startswith("out/d")}
    shop.run({"from": {"delta": "out/d"}, "to": {"parquet": "back"}})
    assert shop.read("back") == [{"n": 1, "code": "a"}]


def test_what_a_kill_between_the_renames_left_is_put_back(shop):
    shop.write("in.csv", "n,code\n1,a\n")
    shop.rows(IN)
    (shop / "out").rename(shop / ".out.rowknit-old")
    shop.write(".out.rowknit-123/part-0", "half")
    shop.run({"from": IN, "to": {"parquet": "out", "mode": "append"}})
    assert len(shop.read("out")) == 2
    assert not list(shop.folder.glob(".out*"))


@pytest.mark.parametrize(
    ("source", "to", "fault"),
    [
        ("in", ["in"], "overlaps from"),
        ("in", ["in/../in/scores"], "overlaps from"),
        ("in/a.csv", ["."], "overlaps from"),
        ("i*", ["inside"], "overlaps from"),
        ("in", ["link"], "overlaps from"),
        ("in", ["a", "a/b"], r"overlaps to\[0\]"),
        ("in", ["theirs"], "rowknit did not write it"),
        ("in", ["theirs/notes.txt"], "rowknit did not write it"),
        ("in", ["ours"], r"ours/part-list.txt is not this flow's output"),
    ],
)
def test_a_destination_that_is_not_ours_to_replace_is_refused(shop, source, to, fault):
    for name in ("in/a.csv", "theirs/notes.txt", "ours/part-list.txt"):
        shop.write(name, "n\n1\n")
    shop.write("ours/_rowknit", '{"format": 1, "kind": "csv", "columns": {}, "partition_by": []}')
    (shop / "link").symlink_to(shop / "in")
    before = shop.files(".")
    with pytest.raises(UsageError, match=fault):
        shop.run({"from": {"csv": source}, "to": [{"csv": each} for each in to]})
    assert {name: content for name, content in shop.files(".").items() if name != "rowknit.yaml"} == before


def test_a_half_made_append_is_taken_back_and_a_folder_keeps_its_permissions(shop):
    shop.write("in.csv", "n,code\n1,a\n")
    (shop / "out").mkdir(mode=0o700)
    shop.rows(IN)
    assert (shop / "out").stat().st_mode & 0o777 == 0o700
    (part,) = (shop / "out").glob("part-*")
    shop.write(f"out/{(half := part.name.replace('-00000-', '-00001-'))}", part.read_bytes())
    shop.write(".out.rowknit-123/_moving", f'["{half}"]')
    shop.run({"from": IN, "to": {"parquet": "out", "mode": "append"}})
    assert len(shop.read("out")) == 2
