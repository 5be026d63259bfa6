"""Each simplifying pass fires where it may, says why not elsewhere, and keeps onnxruntime's results."""

import pytest

from shapestep.passes import PASSES
from support.equivalence import assert_alike, reasons, text_model
from support.rewritten import ops_of

CONSTANTS = """int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] back = {-1},
    int64[1] far = {9223372036854775807}, int64[1] before = {-9223372036854775807}, int64 first = {0},
    int64 second = {1}, int64[2] both = {0, 1}, int64[2] swapped = {1, 0}, int64[2] ones = {1, 1},
    int64[4] none = {0, 0, 0, 0}, int64[4] shift = {1, 0, -1, 0}, float zero = {0.0}, float one = {1.0},
    float minus_zero = {-0.0}, float half = {0.5}, int8 point = {3}, bool yes = {1}"""
SIZES = "s = Shape(x) rows = Gather(s, i0) columns = Gather(s, i1)"
BRANCHES = """<then_branch = a () => (float[] t) { t = Neg(x) },
    else_branch = b () => (float[] e) { e = Abs(x) }>"""
NARROW, CUBE, BYTES = "float[n,2] x", "float[n,1,m] x", "int8[n,m] x"


def row(name, body, outcome, inputs="float[n,m] x", outputs="float[] y", **options):
    return pytest.param(name, (body, inputs, outputs, CONSTANTS), options, outcome, id=name)


FIRING = [
    row("remove_dead_code", "a = Exp(x) b = Neg(a) y = Abs(x)", "Abs"),
    row("inline", f"{SIZES} c = Less(rows, i0) y = If(c) {BRANCHES}", "Abs"),
    row(
        "inline",
        "a = local.Twice(x) y = local.Twice(a)",
        "Neg Add Neg Add",
        functions='<domain: "local", opset_import: ["": 18]> Twice (v) => (r) { w = Neg(v) r = Add(w, w) }',
    ),
    row(
        "dynamic_to_static", f"{SIZES} t = Concat<axis=0>(columns, back) y = Reshape(x, t)", "Reshape", NARROW
    ),
    row("dynamic_to_static", "s = Shape(x) y = Gather(s, i1)", "", NARROW, "int64[] y"),
    row("fold_constants", "a = Exp(half) b = Mul(a, a) y = Add(x, b)", "Add"),
    row("remove_no_ops", "a = Identity(x) b = Dropout(a) c = Abs(b) y = Identity(c)", "Abs"),
    row("remove_no_ops", "s = Shape(x) a = Expand(x, s) b = Tile(a, ones) y = Abs(b)", "Abs"),
    row("remove_no_ops", f"{SIZES} a = Slice(x, i0, columns, i1) b = Pad(a, none) y = Abs(b)", "Abs"),
    row(
        "remove_no_ops",
        "a = Gather<axis=1>(x, both) b = Sum(a) c = Split(b) y = Abs(c)",
        "Abs",
        NARROW,
        opset=13,
    ),
    row("remove_redundant_reshape", "s = Shape(x) a = Reshape(x, s) y = Abs(a)", "Abs"),
    row("remove_redundant_reshape", "a = Unsqueeze(x, i1) b = Squeeze(a, i1) y = Abs(b)", "Abs"),
    row("simplify_casts", "a = Cast<to=11>(x) b = Cast<to=1>(a) c = Cast<to=1>(b) y = Abs(c)", "Abs"),
    row("simplify_casts", "a = Less(x, half) b = Cast<to=7>(a) y = Cast<to=1>(b)", "Less Cast"),
    row(
        "simplify_casts",
        "a = DequantizeLinear(x, half, point) b = QuantizeLinear(a, half, point) y = Cast<to=1>(b)",
        "Cast",
        BYTES,
    ),
    row(
        "simplify_shape_operands",
        f"{SIZES} t = Concat<axis=0>(rows, i1, i2) y = Reshape(x, t)",
        "Reshape",
        NARROW,
    ),
    row(
        "simplify_shape_operands", f"{SIZES} t = Concat<axis=0>(i2, rows, columns) y = Expand(x, t)", "Expand"
    ),
    row("simplify_shape_operands", f"{SIZES} e = Sub(columns, i1) y = Slice(x, i0, e, i1)", "Slice"),
    row(
        "simplify_shape_arithmetic",
        f"{SIZES} t = Concat<axis=0>(rows, columns) y = Cast<to=1>(t)",
        "Shape Cast",
    ),
    row(
        "simplify_shape_arithmetic",
        f"{SIZES} a = Add(rows, columns) b = Sub(a, rows) y = Cast<to=1>(b)",
        "Shape Cast",
    ),
    row(
        "simplify_arithmetic",
        "a = Add(x, zero) b = Mul(one, a) c = Div(b, one) d = Pow(c, one) y = Abs(d)",
        "Abs",
    ),
    row("simplify_arithmetic", "a = Add(x, minus_zero) b = Sub(a, zero) y = Div(one, b)", "Div"),
    row("simplify_arithmetic", "a = Add(x, zero) b = Exp(a) y = Div(one, b)", "Exp Div"),
    row("simplify_arithmetic", "a = Neg(x) b = Neg(a) c = Relu(b) y = Relu(c)", "Relu"),
    row("simplify_arithmetic", "a = Abs(x) y = Where(yes, a, x)", "Abs"),
    row("simplify_arithmetic", "a = Less(x, half) b = Not(a) y = Where(b, x, one)", "Less Where"),
    row("simplify_arithmetic", "s = Shape(x) a = Expand(half, s) y = Mul(x, a)", "Mul"),
    row("merge_reshapes", "a = Unsqueeze(x, i0) b = Flatten(a) y = Reshape(b, back)", "Reshape"),
    row("merge_transposes", "a = Transpose(x) b = Transpose(a) y = Abs(b)", "Abs"),
    row(
        "merge_transposes", "a = Transpose<perm=[2,0,1]>(x) y = Transpose<perm=[0,2,1]>(a)", "Transpose", CUBE
    ),
    row("merge_transposes", "y = Transpose<perm=[0,2,1]>(x)", "Reshape", "float[n,1,3] x"),
    row("merge_slices", "a = Slice(x, i1, far, i0) y = Slice(a, i0, back, i1)", "Slice"),
    row(
        "merge_slices",
        "a = Slice(x, i0, i1, i1) b = Slice(x, i1, far, i1) y = Sub(a, b)",
        "Split Sub",
        NARROW,
    ),
    row("merge_concats", "a = Concat<axis=1>(x, x) y = Concat<axis=-1>(a, x)", "Concat"),
    row("merge_concats", "a = Slice(x, i0, i0, i0) y = Concat<axis=0>(x, a, x)", "Concat"),
    row("merge_concats", "a, b = Split<axis=1>(x, ones) c = Concat<axis=1>(a, b) y = Abs(c)", "Abs", NARROW),
    row("merge_duplicates", "a = Add(x, half) b = Add(x, half) y = Mul(a, b)", "Add Mul"),
]

DECLINING = [
    row("remove_dead_code", "a = Exp(x) y = Abs(a)", "its result is used"),
    row("inline", f"{SIZES} c = Less(rows, i2) a = If(c) {BRANCHES} y = Abs(a)", "depends on whether n <= 1"),
    row("dynamic_to_static", "s = Shape(x) a = Reshape(x, s) y = Abs(a)", "the same at every size"),
    row("fold_constants", "a = RandomUniformLike<seed=1.0>(half) y = Add(x, a)", "it is random"),
    row("fold_constants", "a = DequantizeLinear(point, half) y = Add(x, a)", "unpacks weights"),
    row("remove_no_ops", "a = Slice(x, back, before, i0, back) y = Abs(a)", "may reverse an axis"),
    row("remove_no_ops", "a = Slice(x, i0, i2, i0) y = Abs(a)", "cannot prove [n, m] == [min(n, 2), m]"),
    row("remove_no_ops", "a = Pad(x, shift) y = Abs(a)", "may crop at one end", "float[3,m] x"),
    row("remove_no_ops", "a = Gather<axis=1>(x, swapped) y = Abs(a)", "not 0, 1, 2", NARROW),
    row("remove_no_ops", "a = Identity(x)", "must keep its name", outputs="float[] a"),
    row("remove_no_ops", "a, mask = Dropout(x) y = Where(mask, a, one)", "its mask is used"),
    row(
        "remove_redundant_reshape",
        f"{SIZES} t = Concat<axis=0>(columns, rows) a = Reshape(x, t) y = Abs(a)",
        "cannot prove",
    ),
    row(
        "simplify_casts",
        "b = Cast<to=10>(x) a = Cast<to=1>(b) y = Abs(a)",
        "float16 does not hold every float32",
    ),
    row(
        "simplify_casts",
        "b = Cast<to=1>(x) a = Cast<to=6>(b)",
        "float32 does not hold every int32",
        "int32[n] x",
        "int32[] a",
    ),
    row(
        "simplify_casts",
        "b = DequantizeLinear(x, half, point) a = QuantizeLinear(b, one, point) y = Cast<to=1>(a)",
        "differ in type, scale or zero point",
        BYTES,
    ),
    row(
        "simplify_shape_operands",
        f"{SIZES} t = Concat<axis=0>(columns, rows) a = Reshape<allowzero=1>(x, t) y = Abs(a)",
        "may ask for an empty axis",
    ),
    row("simplify_shape_arithmetic", "a = Shape(x) y = Cast<to=1>(a)", "no earlier value holds [n, m]"),
    row("simplify_arithmetic", "a = Add(x, zero) b = Neg(a) y = Div(one, b)", "turns -0.0 into 0.0"),
    row("simplify_arithmetic", "a = Sub(x, minus_zero) y = Reciprocal(a)", "turns -0.0 into 0.0"),
    row("simplify_arithmetic", "a = Sub(zero, x) y = Abs(a)", "no operand is 0"),
    row("simplify_arithmetic", "a = Mul(x, zero) y = Abs(a)", "no operand is 1"),
    row(
        "simplify_arithmetic",
        "a = Mul(x, ones)",
        "cannot prove [n, 1] == [n, 2]",
        "int64[n,1] x",
        "int64[] a",
    ),
    row("merge_reshapes", "b = Abs(x) a = Flatten(b) y = Abs(a)", "does not come from a reshape"),
    row("merge_transposes", "a = Transpose(x) y = Abs(a)", "may be longer than 1"),
    row(
        "merge_slices",
        "a = Slice(x, i0, i1, i1) b = Slice(x, i2, far, i1) y = Sub(a, b)",
        "just the rest",
        "float[n,3] x",
    ),
    row(
        "merge_slices",
        "s = Shape(x) a = Gather(s, i0) b = Gather(s, i1) y = Sub(a, b)",
        "picks sizes",
        outputs="int64[] y",
    ),
    row(
        "merge_concats", "b = Concat<axis=0>(x, x) a = Concat<axis=1>(b, b) y = Abs(a)", "along the same axis"
    ),
    row(
        "merge_concats",
        "b, c = Split<axis=1>(x, ones) a = Concat<axis=1>(c, b) y = Abs(a)",
        "in order",
        NARROW,
    ),
    row("merge_duplicates", "b = Mul(x, zero) a = Mul(x, minus_zero) y = Div(b, a)", "no earlier node"),
    row(
        "merge_duplicates", "b = RandomUniformLike(x) a = RandomUniformLike(x) y = Sub(a, b)", "it is random"
    ),
]


@pytest.mark.parametrize(("name", "parts", "options", "left"), FIRING)
def test_a_pass_fires_and_keeps_the_results(name, parts, options, left):
    model = text_model(*parts, **options)
    result = model.optimize(["remove_dead_code", name])
    assert ops_of(result.model) == left.split()
    assert name in {step.pass_name for step in result.steps} and all(step.reason for step in result.steps)
    assert_alike(model, result.model)


@pytest.mark.parametrize(("name", "parts", "options", "reason"), DECLINING)
def test_a_pass_says_why_it_leaves_a_node_alone(name, parts, options, reason):
    model = text_model(*parts, **options)
    answers = reasons(model, "a", name)
    assert reason in answers and "would fire" not in answers


def test_every_simplifying_pass_has_both_kinds_of_case():
    simplifying = {name for name in PASSES if not name.startswith(("fuse_", "lower_"))}
    assert {case.id for case in FIRING} == {case.id for case in DECLINING} == simplifying


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 21])
def test_new_nodes_are_written_in_the_files_own_opset(opset):
    def cut(source, start, end):
        if opset < 10:
            return f"Slice<starts=[{start}], ends=[{end}], axes=[1]>({source})"
        return f"Slice({source}, k{start}, k{end}, k1)"

    body = (
        f"a = {cut('x', 1, 4)} b = {cut('a', 0, 2)} c = {cut('b', 0, 1)} d = {cut('b', 1, 2)} y = Sub(c, d)"
    )
    constants = ", ".join(f"int64[1] k{number} = {{{number}}}" for number in range(5))
    model = text_model(body, "float[n,5] x", constants=constants, opset=opset)
    optimized = model.optimize().model
    assert len(ops_of(optimized)) == 3
    assert_alike(model, optimized)


def test_an_input_with_a_default_is_no_constant():
    model = text_model(
        "a = Mul(x, gain) y = Abs(a)", "float[n] x, float gain", constants="float gain = {1.0}"
    )
    assert ops_of(model.optimize().model) == ["Mul", "Abs"]


def test_a_shape_that_only_the_file_claims_proves_nothing():
    body = "a = custom.Mystery(x) s = Shape(x) b = Reshape(a, s) y = Abs(b)"
    model = text_model(body, "float[2,3] x", constants="float[2,3] a")
    assert ops_of(model.optimize().model) == ["Mystery", "Reshape", "Abs"]


def test_equal_outputs_keep_their_own_names():
    model = text_model("y = Abs(x) z = Abs(x) w = Identity(z)", outputs="float[] y, float[] z, float[] w")
    assert_alike(model, model.optimize().model)


def test_an_output_that_a_requirement_settles_becomes_a_constant():
    body = "s = Shape(x) rows = Gather(s, i0) few = Less(rows, five) y = Reshape(x, three)"
    constants = "int64[1] i0 = {0}, int64[1] three = {3}, int64[1] five = {5}"
    model = text_model(body, "float[n] x", "float[] y, bool[] few", constants)
    optimized = model.optimize().model
    assert "Shape" not in ops_of(optimized)
    assert_alike(model, optimized, sizes=[3])
