"""TFLite files made and opened with LiteRT's own schema, so that our codec is not its own witness."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

OPS, TYPES = schema.BuiltinOperator, schema.TensorType


def made(table, **fields):
    """An object of one of the schema's tables."""
    record = getattr(schema, table + "T")()
    vars(record).update(fields)
    return record


def tensor(name, shape, **fields):
    return made("Tensor", name=name, shape=shape, **fields)


def operator(code, inputs, outputs, options=None, **fields):
    if options is not None:
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        fields |= {"builtinOptions": options, "builtinOptionsType": kind}
    return made("Operator", opcodeIndex=code, inputs=inputs, outputs=outputs, **fields)


def subgraph(tensors, inputs, outputs, operators=()):
    return made("SubGraph", tensors=tensors, inputs=inputs, outputs=outputs, operators=list(operators))


def model(codes, subgraphs, data=(), **fields):
    """`data` fills the buffers from 1 on."""
    return made(
        "Model",
        version=3,
        operatorCodes=[made("OperatorCode", builtinCode=c, deprecatedBuiltinCode=min(c, 127)) for c in codes],
        subgraphs=subgraphs,
        buffers=[made("Buffer"), *(made("Buffer", data=np.frombuffer(bytes(d), np.uint8)) for d in data)],
        **fields,
    )


def add_model():
    """y = -(x + [1, 2, 3]), with one tensor and one buffer that nothing uses."""
    tensors = [
        tensor("unused", [1], buffer=1),
        tensor("x", [2, 3], shapeSignature=[-1, 3]),
        tensor("w", [3], buffer=2),
        tensor("sum", [2, 3], shapeSignature=[-1, 3]),
        tensor("y", [2, 3], shapeSignature=[-1, 3]),
    ]
    graph = subgraph(tensors, [1], [4], [operator(0, [1, 2], [3]), operator(1, [3], [4])])
    signature = made(
        "SignatureDef",
        signatureKey="serve",
        inputs=[made("TensorMap", name="audio", tensorIndex=1)],
        outputs=[made("TensorMap", name="score", tensorIndex=4)],
    )
    data = [np.float32([9]).tobytes(), np.float32([1, 2, 3]).tobytes()]
    return model([OPS.ADD, OPS.NEG], [graph], data, signatureDefs=[signature])


def branching_model(depth):
    """Each subgraph is an IF whose two branches are both the next one; the last negates."""

    def tensors():
        return [tensor("flag", [1], type=TYPES.BOOL), tensor("x", [2]), tensor("y", [2])]

    def branch(callee):
        options = made("IfOptions", thenSubgraphIndex=callee, elseSubgraphIndex=callee)
        return subgraph(tensors(), [0, 1], [2], [operator(0, [0, 0, 1], [2], options)])

    last = subgraph(tensors(), [0, 1], [2], [operator(1, [1], [2])])
    return model([OPS.IF, OPS.NEG], [*map(branch, range(1, depth + 1)), last])


def constant_model(data, shape, **fields):
    """A model whose output is its one constant."""
    return model([], [subgraph([tensor("w", shape, buffer=1, **fields)], [], [0])], [data])


def packed(record, identifier=b"TFL3"):
    builder = flatbuffers.Builder()
    builder.Finish(record.Pack(builder), identifier)
    return bytes(builder.Output())


def unpacked(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)
