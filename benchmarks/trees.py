"""One model of 100 trees, in ONNX and in PMML."""

from pathlib import Path
from typing import Any

import numpy
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

INPUTS = ("tenure", "monthly", "due", "calls")


def features(rows: int, seed: int = 1) -> dict[str, Any]:
    chance = numpy.random.default_rng(seed)
    whole = {"tenure": chance.integers(0, 73, rows, "int32"), "calls": chance.integers(0, 30, rows, "int32")}
    return whole | {name: chance.integers(1800, 12000, rows) / 100 for name in ("monthly", "due")}


def write_models(folder: Path) -> None:
    known = numpy.float32(numpy.column_stack([features(5000, seed=2)[name] for name in INPUTS]))
    churned = known @ [-1, 0.3, 0.2, 0.5] > numpy.random.default_rng(3).normal(6, 15, len(known))
    forest = RandomForestRegressor(100, max_depth=6, random_state=1).fit(known, churned)
    (folder / "trees.onnx").write_bytes(to_onnx(forest, known).SerializeToString())
    fields = "".join(f'<DataField name="{name}" optype="continuous" dataType="double"/>' for name in (*INPUTS, "y"))
    used = "".join(f'<MiningField name="{name}"/>' for name in INPUTS)
    schema = f'<MiningSchema>{used}<MiningField name="y" usageType="target"/></MiningSchema>'
    trees = (
        f'<TreeModel functionName="regression">{schema}{_node(tree.tree_)}</TreeModel>' for tree in forest.estimators_
    )
    segments = "".join(f"<Segment><True/>{tree}</Segment>" for tree in trees)
    (folder / "trees.pmml").write_text(
        f'<PMML version="4.4"><Header/><DataDictionary>{fields}</DataDictionary><MiningModel functionName="regression">'
        f'{schema}<Segmentation multipleModelMethod="average">{segments}</Segmentation></MiningModel></PMML>'
    )


def _node(tree: Any, index: int = 0, test: str = "<True/>") -> str:
    if tree.children_left[index] < 0:
        return f'<Node score="{tree.value[index, 0, 0]}">{test}</Node>'
    split = f'field="{INPUTS[tree.feature[index]]}" operator="lessOrEqual" value="{tree.threshold[index]}"'
    left = _node(tree, tree.children_left[index], f"<SimplePredicate {split}/>")
    return f"<Node>{test}{left}{_node(tree, tree.children_right[index])}</Node>"
