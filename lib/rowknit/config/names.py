"""The names that rowknit gives its own tables and ODM columns."""

BUILT_AT = "built_at"
FAILED_RULES = "failed_rules"
TODAY = "today"

META = "rowknit_meta"
STAMP = "rowknit_stamp"
ERASED = "rowknit_erased"
DAYS = "entities_days"
OWNERS = "entities_owners"

ODM_VIEW = "odm"
REJECTS_VIEW = "rejects"
RAW_VIEWS = "raw_"


def entity_table(lane: str) -> str:
    return f"entities_{lane}"


def rejects_table(event_table: str) -> str:
    return f"{event_table}_rejects"


def count_column(child: str) -> str:
    return f"{child}_count"


def failed_column(eligibility: str) -> str:
    return f"{eligibility}_failed"


OWN_TABLES = (META, STAMP, ERASED, DAYS, OWNERS, entity_table("daily"), entity_table("realtime"))
