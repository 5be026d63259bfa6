"""Holds the requirements of one node against the sizes that onnxruntime accepts."""

import itertools

import numpy as np
import onnx

import shapestep
from support.checks import assert_same, is_allowed, python_value
from support.onnx_ops import noise, one_node_model, onnxruntime_session


def assert_accepts_what_onnxruntime_does(op, *operands, sizes=(0, 1, 2, 3), **node):
    """An operand that is a tuple is a float input's shape, in which each name takes each of `sizes`."""
    shapes = {f"x{index}": operand for index, operand in enumerate(operands) if isinstance(operand, tuple)}
    proto, fixed = one_node_model(op, *(noise() if isinstance(x, tuple) else x for x in operands), **node)
    for value in proto.graph.input:
        if value.name in shapes:
            value.type.CopyFrom(
                onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shapes[value.name])
            )
    session, model = onnxruntime_session(proto), shapestep.load(proto)
    facts = model.infer().to_dict()
    names = sorted({dim for shape in shapes.values() for dim in shape if isinstance(dim, str)})
    for choice in itertools.product(sizes, repeat=len(names)):
        symbols = dict(zip(names, choice))
        feeds = fixed | {name: noise(*(symbols.get(d, d) for d in shape)) for name, shape in shapes.items()}
        try:
            expected = session.run(None, feeds)
        except Exception:  # onnxruntime's errors share no narrower base.
            assert not is_allowed(facts, feeds), f"allowed {symbols}, at which onnxruntime fails"
            continue
        assert is_allowed(facts, feeds), f"refused {symbols} because of {facts['requires']}"
        for name, array in zip(facts["outputs"], expected):
            assert [python_value(dim, symbols) for dim in facts["tensors"][name]["shape"]] == list(
                np.shape(array)
            )
        assert_same(list(model.run(feeds, fallback=False).outputs.values()), expected, 1e-3, 1e-4)
