import pytest

from rowknit.config.types import holds, parse_type
from rowknit.steps.checker import from_spark


@pytest.mark.parametrize(
    "ddl",
    ["LONG", "numeric", "dec(5)", "decimal( 12 , 2 )", "map<string, array<short>>", "struct<a int, `b``: c`: real>"],
)
def test_a_type_means_what_it_means_to_spark(spark, ddl):
    type_ = parse_type(ddl)
    assert type_ == from_spark(spark.sql(f"select cast(null as {ddl})").schema[0].dataType)
    assert parse_type(str(type_)) == type_


@pytest.mark.parametrize(
    ("ddl", "message"),
    [
        ("varchar(3)", 'did you mean "string"'),
        ("decimal(39,2)", "1 to 38 digits"),
        ("decimal(a)", "decimal\\(12,2\\)"),
        ("map<int,int>", "keys are JSON names"),
        ("struct<a:int,A:int>", "twice"),
        ("array<int", "ends too soon"),
        ("int not null", "unexpected"),
        ("array<" * 9 + "int" + ">" * 9, "at most 8 deep"),
    ],
)
def test_a_bad_type_gets_a_hint(ddl, message):
    with pytest.raises(ValueError, match=message):
        parse_type(ddl)


@pytest.mark.parametrize(
    ("narrow", "wider", "others"),
    [
        ("int", ["bigint", "double", "decimal(10,0)"], ["smallint", "float", "decimal(11,2)", "string"]),
        ("bigint", ["decimal(20,1)"], ["double", "decimal(18,0)"]),
        ("decimal(5,2)", ["decimal(6,3)", "decimal(6,2)"], ["decimal(5,3)", "decimal(9,1)", "double", "bigint"]),
        ("float", ["double"], ["int"]),
        ("date", [], ["timestamp", "string"]),
        ("array<int>", ["array<bigint>"], ["map<string,int>", "int"]),
        ("struct<a:int,b:int>", ["struct<c:date,b:bigint,a:int>"], ["struct<a:int>", "struct<A:int,b:int>"]),
    ],
)
def test_a_type_widens_only_to_one_that_holds_all_its_values(narrow, wider, others):
    assert [ddl for ddl in [narrow, *wider, *others] if holds(parse_type(ddl), parse_type(narrow))] == [narrow, *wider]
