from onnx import TensorProto, helper


def split_at(limit):
    """One tree: `y` is 1 where the float `x` is at most the limit, and 2 where it is above, or missing."""
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "values": [limit, 0.0, 0.0]}
    nodes |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [1.0, 2.0]}
    attributes = {f"nodes_{name}": value for name, value in nodes.items()}
    attributes |= {f"target_{name}": value for name, value in leaves.items()}
    tree = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **attributes)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in "xy")
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([tree], "split", [x], [y])
    return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()


def pmml_split_at(limit):
    """The same tree, which takes values over 100 for invalid."""
    return f"""<PMML version="4.4" xmlns="http://www.dmg.org/PMML-4_4"><Header/>
      <DataDictionary>
        <DataField name="x" optype="continuous" dataType="float">
          <Interval closure="closedClosed" leftMargin="-100" rightMargin="100"/>
        </DataField>
        <DataField name="target" optype="continuous" dataType="double"/>
      </DataDictionary>
      <TreeModel functionName="regression">
        <MiningSchema><MiningField name="x"/><MiningField name="target" usageType="target"/></MiningSchema>
        <Output><OutputField name="y" feature="predictedValue" optype="continuous" dataType="double"/></Output>
        <Node><True/>
          <Node score="1"><SimplePredicate field="x" operator="lessOrEqual" value="{limit}"/></Node>
          <Node score="2"><True/></Node>
        </Node>
      </TreeModel></PMML>""".encode()


SPLITS = {"onnx": split_at, "pmml": pmml_split_at}
