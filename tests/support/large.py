"""Generated models of a chosen size."""

from onnx import TensorProto, helper


def residual_chain(node_count):
    """Blocks of `x + Relu(Identity(x))`, so that passes find something to remove all along it."""
    nodes = []
    for block in range(node_count // 3):
        x, same, positive = f"x{block}", f"same{block}", f"positive{block}"
        nodes.append(helper.make_node("Identity", [x], [same]))
        nodes.append(helper.make_node("Relu", [same], [positive]))
        nodes.append(helper.make_node("Add", [x, positive], [f"x{block + 1}"]))
    ends = (
        [helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["n", 8])] for n in (0, node_count // 3)
    )
    return helper.make_model(
        helper.make_graph(nodes, "chain", *ends), opset_imports=[helper.make_opsetid("", 18)]
    )
