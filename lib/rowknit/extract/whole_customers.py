"""An ODM row needs all of a customer's cells, and a movable item's are kept under no customer."""

from pyspark.sql import DataFrame

from rowknit.config.models import Config
from rowknit.record.cell import CELL_COLUMNS, claim
from rowknit.record.history import kept

_ITEM = ["entity", "item"]


def touched_customers(cells: DataFrame, new: DataFrame, config: Config) -> DataFrame:
    """With every owner that the changed movable items have had."""
    if config.movables:
        moved = new.where("customer = ''").select(*_ITEM)
        new = new.select("owner").union(cells.where("customer = ''").join(moved, _ITEM, "left_semi").select("owner"))
    return new.where("owner is not null").selectExpr("owner as customer")


def cells_by_customer(cells: DataFrame, touched: DataFrame | None, config: Config) -> DataFrame:
    """As the entity tables and the owner index would give them."""

    def wanted(rows: DataFrame) -> DataFrame:
        return rows if touched is None else rows.join(touched, "customer", "left_semi")

    fixed = kept(wanted(cells.where("customer != ''")).select(*CELL_COLUMNS)).select(*CELL_COLUMNS)
    if not config.movables:
        return fixed
    movable = cells.where("customer = ''")
    owners = wanted(movable.where("owner is not null").selectExpr(*_ITEM, "owner as customer")).distinct()
    last = kept(movable.join(owners, _ITEM, "left_semi")).drop("customer")
    cell = f"if(owner = customer, cell, {claim('cell', 'owner')}) as cell"
    return fixed.union(last.join(owners, _ITEM, "inner").selectExpr(*CELL_COLUMNS[:-1], cell))
