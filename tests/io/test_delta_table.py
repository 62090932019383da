import pytest

from rowknit.io.delta_table import MarkedTable, Overtaken
from rowknit.io.hadoop_path import HadoopPath


def test_marks_of_writers_side_by_side_all_stand_and_the_same_mark_is_a_conflict(spark, tmp_path):
    table = MarkedTable(spark, HadoopPath.of(tmp_path.as_uri()))
    (state := table.state()).replace(spark.range(0), {})
    state.commit({"one, (odd)": 1, "two": 1})
    first, second, late = (table.state() for _ in range(3))
    first.commit({"one, (odd)": 2})
    second.commit({"two": 3})
    late.write(spark.range(1, numPartitions=1))
    with pytest.raises(Overtaken):
        late.commit({"two": 4})
    assert list(tmp_path.glob("*.parquet")) == []
    assert table.state().marks == {"one, (odd)": 2, "two": 3}

    for summary in tmp_path.glob("_delta_log/*.crc"):
        summary.unlink()
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    assert table.state().marks == {"one, (odd)": 2, "two": 3}
