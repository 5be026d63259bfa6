"""What pictures know of ops. It goes by name alone, so that an op without a definition draws well too."""

import functools
import re

from shapestep.ir import Node

_FAMILIES = {
    "control": r"if|loop|scan|while|call(once)?|.*composite|sequencemap",
    "quantize": r".*quant.*|cast(like)?",
    "layer": r".*(conv(\dd|transpose|integer|olution)?|matmul.*|gemm|attention|lstm|gru|rnn)"
    r"|fullyconnected|linear|einsum|svdf|b?mm|addmm",
    "normalize": r".*norm(alization)?|lrn|.*pool.*|reduce.*|mean|sum|argm(ax|in)",
    "activation": r".*(elu\d?|sigmoid|softmax|swish)|silu|tanh|logistic|softplus|mish|clip|erf",
    "layout": r".*(reshape|squeeze|slice)|transpose|permute|view|flatten|expand(dims)?|concat(enation)?|cat"
    r"|splitv?|(un)?pack|tile|(mirror)?pad(v2)?|(gather|scatter).*|broadcastto|resize.*|(depth|space|batch)to.*",
    "measure": r"shape|size|rank|symsize.*",
}
_GROWING = re.compile(r"constantofshape|range|arange|fill|full|expand|tile|broadcastto|onehot|random.*")

_OPERANDS = {
    r"conv(transpose|\dd)?|depthwiseconv2d|gemm|fullyconnected|linear": "input weight bias",
    r"(layer|instance|batch|group|rms)norm(alization)?": "input scale bias mean variance",
    r"(de)?quantizelinear": "input scale zero",
    r"reshape|expand|broadcastto": "input shape",
    r"(un)?squeeze|expanddims|reduce.*|mean|sum": "input axes",
    r"gather.*": "data indices",
    r"stridedslice": "input begin end strides",
    r"transpose": "input perm",
    r"(mirror)?pad(v2)?": "input pads value axes",
    r"range": "start limit delta",
    r"clip": "input min max",
    r"resize": "input roi scales sizes",
    r"pow": "base exponent",
    r"add|sub|mul|div|(batch)?matmul|equal|less|greater|floor(div|mod)|m(ax|in)imum": "A B",
}

TELLING_ATTRIBUTES = ("axis", "axes", "perm", "kernel_shape", "strides", "mode", "equation", "padding")
"""The attributes that say most about a node's shapes; the others are left to the tooltip."""


@functools.lru_cache(maxsize=1024)
def _plain(op: str) -> str:
    """`CONV_2D`, `Conv2D` and `aten.conv2d.default` are all `conv2d`."""
    return op[:80].lower().removeprefix("aten.").partition(".")[0].replace("_", "")


@functools.lru_cache(maxsize=1024)
def family(op: str) -> str:
    return next((name for name, ops in _FAMILIES.items() if re.fullmatch(ops, _plain(op))), "other")


def grows_from_sizes(node: Node) -> bool:
    """Whether a node turns a few sizes into a tensor that may be large."""
    return _GROWING.fullmatch(_plain(node.op)) is not None


def operand_name(node: Node, index: int) -> str:
    names = next((names for ops, names in _OPERANDS.items() if re.fullmatch(ops, _plain(node.op))), "")
    if node.op == "Slice":  # TFLite's SLICE takes other operands.
        names = "input starts ends axes steps"
    return dict(enumerate(names.split())).get(index, f"input {index}")
