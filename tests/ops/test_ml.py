"""The operators of ai.onnx.ml, in which scikit-learn, XGBoost and LightGBM are exported."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from kerf.verification import command
from support import kerf, nodes, oracle
from support.check import assert_refused, check
from support.models import random
from support.nodes import shapes

ROWS = shapes((40, 4), (1, 4))
LABELS = [7, -2, 40, 5]


def build_node(op, *operands, version=3, **options):
    model, runs = nodes.build_node(op, *operands, domain="ai.onnx.ml", **options)
    model.opset_import[1].version = version
    return model, runs


def check_node(op, *operands, target="litert", **options):
    return check(*build_node(op, *operands, **options), target=target)


def floats(*shape, seed=0):
    return random(*shape, seed=seed).ravel().tolist()


# ---- Features ----

GAPS = np.float32([[1, np.nan, 3], [np.nan, 0, -2.5]])


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Scaler", [ROWS], {"offset": floats(4), "scale": floats(4, seed=1)}),
        ("Scaler", [np.int64([[[1, 2, 3], [4, 5, 6]]])], {"offset": [1.0, 2], "scale": [3.0, 4]}),
        ("Imputer", [GAPS], {"imputed_value_floats": floats(3), "replaced_value_float": np.nan}),
        ("Imputer", [np.int64([[1, 2]])], {"imputed_value_int64s": [9], "replaced_value_int64": 2}),
        ("Binarizer", [ROWS], {}),
        ("Binarizer", [[0.5, 0.6]], {"threshold": 0.5}),
        *[
            ("Normalizer", [[[-3.0, 1.0], [0.0, 0.0], [-1.0, -2.0]]], {"norm": norm})
            for norm in ("MAX", "L1", "L2")
        ],
        ("ArrayFeatureExtractor", [ROWS, [3, 0]], {}),
        ("ArrayFeatureExtractor", [np.int64(LABELS), ([[3], [0]],)], {}),
        ("FeatureVectorizer", [ROWS, ROWS], {"inputdimensions": [3, 6]}),
        ("OneHotEncoder", [[[7.5, -2.0], [3.0, 5.0]]], {"cats_int64s": LABELS}),
        ("LabelEncoder", [[[5, 1, 7]]], {"keys_int64s": LABELS, "values_floats": floats(4)}),
    ],
)
def test_features(op, operands, attributes):
    check_node(op, *operands, **attributes)


@pytest.mark.parametrize("version", [2, 4])
def test_label_encoder_and_nan(version):
    keys = [3.0, np.nan, 3.0, 1.0]
    check_node("LabelEncoder", GAPS, keys_floats=keys, values_int64s=LABELS, version=version)


# ---- Linear models and support vector machines ----


@pytest.mark.parametrize(
    ("count", "transform"),
    [(1, "NONE"), (1, "LOGISTIC"), (2, "LOGISTIC"), (4, "SOFTMAX"), (4, "SOFTMAX_ZERO")],
)
def test_linear_classifier(count, transform):
    weights, biases = random(count, 4), random(count)
    weights[2:3] = biases[2:3] = 0
    check_node(
        "LinearClassifier",
        ROWS,
        coefficients=weights.ravel().tolist(),
        intercepts=biases.tolist(),
        classlabels_ints=LABELS[: max(count, 2)],
        post_transform=transform,
        outputs=2,
    )


def test_linear_regressor():
    check_node("LinearRegressor", ROWS, coefficients=floats(2, 4), intercepts=floats(2), targets=2)
    chances = np.float32([[0.01], [0.3], [0.8]])
    check_node("LinearRegressor", chances, coefficients=[1.0], post_transform="PROBIT")


def machine(count, kernel="RBF", gamma=0.3, spread=1):
    vectors = (random(count, 4) * spread).ravel().tolist()
    return {"support_vectors": vectors, "kernel_type": kernel, "kernel_params": [gamma, 0.5, 3]}


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_svm_regressor(kernel):
    options = {"coefficients": floats(6), "rho": [0.1], "n_supports": 6}
    check_node("SVMRegressor", ROWS, one_class=kernel == "LINEAR", **options, **machine(6, kernel))


def test_radial_kernel_of_distant_vectors():
    x = random(6, 4) * 1000 + random(6, 4, seed=1)
    options = {"coefficients": floats(6), "rho": [0.1], "n_supports": 6}
    check_node("SVMRegressor", x, **options, **machine(6, spread=1000))


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(("counts", "target"), [([3, 2], "onnx"), ([2, 1, 0, 3], "litert")])
def test_svm_classifier(counts, target, calibrated):
    pairs = len(counts) * (len(counts) - 1) // 2
    calibration = {"prob_a": floats(pairs, seed=1), "prob_b": floats(pairs, seed=2)}
    check_node(
        "SVMClassifier",
        ROWS,
        vectors_per_class=counts,
        coefficients=floats(len(counts) - 1, sum(counts)),
        rho=(random(pairs) / 20).tolist(),
        classlabels_ints=LABELS[: len(counts)],
        outputs=2,
        target=target,
        **machine(sum(counts)),
        **(calibration if calibrated else {}),
    )


@pytest.mark.parametrize("count", [2, 3])
def test_svm_classifier_without_vectors(count):
    options = {"coefficients": floats(count, 4), "rho": [0.1], "kernel_params": [0.0, 0, 0]}
    check_node("SVMClassifier", ROWS, classlabels_ints=LABELS[:count], outputs=2, **options)


# ---- Trees ----

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
# Few values, so that features often equal thresholds.
FEATURES = np.random.default_rng(0).choice(
    np.float32([-1, 0, 0.5, 2, np.nan, np.inf, -np.inf]), (200, 4)
)


def trees(prefix, targets, count=5, depth=4, positive=False):
    """Random trees. `targets(tree, generator)` lists what a leaf votes for."""
    generator, branches, votes = np.random.default_rng(0), [], []

    def grow(tree, number, level):
        if level == depth or generator.random() < 0.15:
            branches.append((tree, number, 0, "LEAF", 0.0, 0, 0, 0))
            for target in targets(tree, generator):
                weight = generator.random() / count if positive else generator.normal()
                votes.append((tree, number, target, weight))
            return
        test = f"BRANCH_{generator.choice(MODES)}", generator.choice([-1, 0, 0.5, 2, np.inf])
        feature, missing = generator.integers([4, 2]).tolist()
        branches.append((tree, number, feature, *test, 2 * number + 1, 2 * number + 2, missing))
        grow(tree, 2 * number + 2, level + 1)
        grow(tree, 2 * number + 1, level + 1)

    for tree in range(count):
        grow(tree, 0, 0)
    lists = "treeids nodeids featureids modes values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in (*lists.split(), "missing_value_tracks_true")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*branches, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, columns, strict=True))


def every(*targets):
    return lambda *_: targets


def by_tree(tree, _):
    return [tree % 3]


def at_random(_, generator):
    return [int(generator.integers(3))]


@pytest.mark.parametrize(
    ("targets", "function", "target"),
    [
        (by_tree, "SUM", "litert"),
        (by_tree, "SUM", "onnx"),
        (every(0, 1, 2), "AVERAGE", "litert"),
        (at_random, "SUM", "litert"),
        (at_random, "MIN", "litert"),
        (at_random, "MAX", "onnx"),
    ],
)
def test_tree_regressor(targets, function, target):
    options = {"n_targets": 3, "aggregate_function": function, "base_values": floats(3)}
    runs = FEATURES, FEATURES[:1]
    check_node("TreeEnsembleRegressor", runs, target=target, **options, **trees("target", targets))


def test_trees_that_are_only_leaves():
    check_node("TreeEnsembleRegressor", ROWS, n_targets=1, **trees("target", every(0), depth=0))


def staircase(depth):
    """One tree, in which branch 2i has leaf 2i + 1 and then the next branch."""
    ids, leaves = list(range(2 * depth + 1)), [*range(1, 2 * depth, 2), 2 * depth]
    return {
        "n_targets": 1,
        "nodes_treeids": [0] * len(ids),
        "nodes_nodeids": ids,
        "nodes_featureids": [1] * len(ids),
        "nodes_modes": ["LEAF" if i in leaves else "BRANCH_LEQ" for i in ids],
        "nodes_values": np.linspace(-2, 1, len(ids)).tolist(),
        "nodes_truenodeids": [i + 1 for i in ids],
        "nodes_falsenodeids": [i + 2 for i in ids],
        "target_treeids": [0] * len(leaves),
        "target_nodeids": leaves,
        "target_ids": [0] * len(leaves),
        "target_weights": floats(len(leaves)),
    }


def test_deep_tree_is_walked_in_a_loop():
    assert check_node("TreeEnsembleRegressor", ROWS, **staircase(100)).ops["WHILE"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes_falsenodeids": [2, 0, 0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [9, 0, 3, 0, 0]}, "no node 9"),
        ({"nodes_nodeids": [0, 1, 2, 3, 3]}, "node 3 twice"),
        ({"nodes_featureids": [4] * 5}, "feature 4"),
        ({"nodes_featureids": [-(2**40)] * 5}, "feature -1"),
        ({"nodes_values": [0.0]}, "5 entries"),
        ({"nodes_treeids": [0, 0, 1, 0, 0]}, "not listed together"),
        ({"target_ids": [0, 1, 0]}, "target 1"),
    ],
)
def test_unsound_trees_are_refused(change, cause):
    assert_refused(build_node("TreeEnsembleRegressor", ROWS, **staircase(2) | change)[0], cause)


@pytest.mark.parametrize(
    ("classes", "targets", "positive", "bases", "transform"),
    [
        (3, every(0, 1, 2), True, 0, "NONE"),
        (3, by_tree, False, 3, "SOFTMAX"),
        (4, at_random, False, 0, "NONE"),
        (4, at_random, False, 4, "NONE"),
        (2, every(0), True, 0, "NONE"),
        (2, every(0), False, 1, "LOGISTIC"),
        (2, every(0), False, 0, "NONE"),
        (2, every(0), False, 2, "LOGISTIC"),
        (2, every(1), True, 1, "NONE"),
        (2, every(0, 1), False, 1, "SOFTMAX"),
        (2, every(0, 1), False, 2, "NONE"),
        (1, every(0), False, 1, "LOGISTIC"),
    ],
)
def test_tree_classifier(classes, targets, positive, bases, transform):
    check_node(
        "TreeEnsembleClassifier",
        FEATURES,
        classlabels_int64s=LABELS[:classes],
        base_values=floats(bases) or None,
        post_transform=transform,
        outputs=2,
        **trees("class", targets, positive=positive),
    )


def test_tied_votes_go_to_the_first_class():
    forest = trees("class", at_random, count=60, depth=2)
    forest["class_weights"] = [1 / 60] * len(forest["class_weights"])
    options = {"classlabels_int64s": LABELS[:3], "outputs": 2}
    check_node("TreeEnsembleClassifier", FEATURES, **options, **forest)


@pytest.mark.parametrize(("roots", "function"), [([0, 3], 1), ([0, 1, 3], 0), ([0, 3], 3)])
def test_tree_ensemble(roots, function):
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    check_node(
        "TreeEnsemble",
        FEATURES,
        version=5,
        n_targets=2,
        aggregate_function=function,
        tree_roots=roots,
        nodes_modes=tensor([6, 1, 4, 6], np.uint8),
        nodes_featureids=[0, 1, 2, 3],
        nodes_splits=tensor([0, 0.5, 2, 0]),
        membership_values=tensor([2, -1, 9, np.nan, 0, 7, np.nan]),
        nodes_missing_value_tracks_true=[1, 0, 0, 0],
        nodes_truenodeids=[1, 0, 2, 4],
        nodes_trueleafs=[0, 1, 1, 1],
        nodes_falsenodeids=[2, 1, 3, 5],
        nodes_falseleafs=[0, 1, 1, 1],
        leaf_targetids=[0, 0, 0, 0, 1, 1],
        leaf_weights=tensor(floats(6)),
    )


# ---- Outputs that are not tensors of numbers ----

CLASSIFIER = """<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 1]>
g (float[N,2] x) => (string[N] label, seq(map(string, float)) chances) {{
    best, scores = ai.onnx.ml.LinearClassifier<
        coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts = [0.0, 0.1, 0.2],
        classlabels_strings = ["2", "0", "1"], post_transform = "SOFTMAX">(x)
    chances = ai.onnx.ml.ZipMap<classlabels_strings = ["2", "0", "1"]>(scores)
    {}
}}"""

PICKED = "i = ArgMax<axis = 1>(scores) row = ai.onnx.ml.ArrayFeatureExtractor(names, i) "


def classifier(last):
    model = onnx.parser.parse_model(CLASSIFIER.format(last))
    model.graph.initializer.append(numpy_helper.from_array(np.array([*"201"], object), "names"))
    model.graph.initializer.append(helper.make_tensor("flat", onnx.TensorProto.INT64, [1], [-1]))
    return model


@pytest.mark.parametrize(
    "last", ["label = Cast<to = 8>(best)", PICKED + "label = Reshape(row, flat)"]
)
def test_labels_become_places_and_maps_a_tensor(last, tmp_path):
    model, feeds = classifier(last), {"x": random(9, 2)}
    labels, maps = oracle.run(model, feeds)
    places, chances = kerf.evaluate(model, feeds)
    assert ["201"[place] for place in places] == labels.tolist()
    oracle.assert_close(chances, np.float32([[each[key] for key in "201"] for each in maps]))

    source, converted = kerf.on_disk(model, tmp_path), tmp_path / "out.onnx"
    notices = kerf.run("convert", source, "-o", converted).stderr
    assert "ZipMap" in notices
    assert '"label" holds strings' in notices
    assert command.respond([str(source), str(converted)]) == 0


def test_string_labels_are_not_taken_for_numbers():
    assert_refused(classifier("label = Cast<to = 7>(best)"), "string")
