"""ONNX's dropped experimental ops and its classical machine learning, against onnxruntime."""

import numpy as np
import pytest

import shapestep
from support.accepted_sizes import assert_accepts_what_onnxruntime_does
from support.checks import assert_same, assert_shapes_hold, made_symbolic
from support.onnx_ops import assert_matches_onnxruntime, noise, one_node_model, run_in_onnxruntime

STUMP = {
    "nodes_falsenodeids": [2, 0, 0],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_nodeids": [0, 1, 2],
    "nodes_treeids": [0, 0, 0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_values": [0.1, 0.0, 0.0],
}


def leaves(prefix, ids):
    return {
        f"{prefix}_{key}": value
        for key, value in {"ids": ids, "nodeids": [1, 2], "treeids": [0, 0], "weights": [0.75, 0.25]}.items()
    }


def floats(count):
    return noise(count).tolist()


def support_vectors(classes):
    return {
        "classlabels_ints": list(range(classes)),
        "vectors_per_class": [1] * classes,
        "support_vectors": floats(3 * classes),
        "coefficients": floats(classes * (classes - 1)),
        "rho": floats(classes * (classes - 1) // 2),
        "kernel_params": [0.5, 0.0, 3.0],
        "kernel_type": "RBF",
        "outputs": 2,
    }


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ImageScaler", {"scale": 0.25, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}),
    ],
)
def test_experimental_ops(op, attrs):
    assert_matches_onnxruntime(op, noise(2, 3, 5, 6), opset=8, **attrs)


@pytest.mark.parametrize("attrs", [{"border": [1, 0, 1, 1]}, {"border": [1, 0, 0, 1], "scale": [2, 1]}])
def test_crop_needs_room_for_its_borders(attrs):
    assert_accepts_what_onnxruntime_does("Crop", (1, 2, "h", "w"), opset=8, **attrs)


def test_a_stash_type_of_0_is_an_ordinary_layer_norm():
    assert_matches_onnxruntime("LayerNormalization", noise(2, 4), noise(4), stash_type=0)


@pytest.mark.parametrize(
    ("op", "others", "attrs"),
    [
        ("TreeEnsembleRegressor", [], STUMP | leaves("target", [0, 1]) | {"n_targets": 2}),
        (
            "TreeEnsembleClassifier",
            [],
            STUMP | leaves("class", [0, 2]) | {"classlabels_strings": [*"abc"], "outputs": 2},
        ),
        (
            "TreeEnsembleClassifier",
            [],
            STUMP | leaves("class", [0, 0]) | {"classlabels_int64s": [0, 1], "outputs": 2},
        ),
        ("LinearRegressor", [], {"coefficients": floats(6), "intercepts": floats(2), "targets": 2}),
        (
            "LinearClassifier",
            [],
            {"coefficients": floats(3), "intercepts": [0.5], "classlabels_ints": [0, 1], "outputs": 2},
        ),
        (
            "LinearClassifier",
            [],
            {"coefficients": floats(9), "intercepts": floats(3), "classlabels_ints": [0, 1, 2], "outputs": 2},
        ),
        ("SVMRegressor", [], {"coefficients": floats(3), "rho": [0.5], "kernel_params": [0.0, 0.0, 3.0]}),
        ("SVMClassifier", [], support_vectors(2)),
        ("SVMClassifier", [], support_vectors(4)),
        ("SVMClassifier", [], support_vectors(4) | {"prob_a": floats(6), "prob_b": floats(6)}),
        ("Scaler", [], {"offset": floats(3), "scale": floats(3)}),
        ("Normalizer", [], {"norm": "L2"}),
        ("Binarizer", [], {}),
        ("Imputer", [], {"imputed_value_floats": [1.0], "replaced_value_float": 0.0}),
        ("ArrayFeatureExtractor", [np.array([2, 0])], {}),
        ("FeatureVectorizer", [noise(5, 2)], {"inputdimensions": [3, 2]}),
        ("OneHotEncoder", [], {"cats_int64s": [0, 1, 2, 3]}),
    ],
)
def test_classical_ops_have_onnxruntimes_shapes(op, others, attrs):
    x = np.arange(15).reshape(5, 3) if op == "OneHotEncoder" else noise(5, 3)
    proto, feeds = one_node_model(op, x, *others, domain="ai.onnx.ml", **attrs)
    model, expected = shapestep.load(proto), run_in_onnxruntime(proto, feeds)
    assert assert_shapes_hold(made_symbolic(model, feeds), feeds, expected)
    results = list(model.run(feeds).outputs.values())
    assert [result.shape for result in results] == [array.shape for array in expected]
    # onnx.reference scores SVM probabilities and one-row classifiers otherwise than onnxruntime.
    if "prob_a" not in attrs and len(attrs.get("intercepts", ())) != 1:
        assert_same(results, expected, 1e-3, 1e-3)
