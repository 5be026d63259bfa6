"""TFLite's WHILE, variables and tables, held against LiteRT."""

import numpy as np
import pytest

import shapestep
from shapestep.ir import Declared, Graph, Module, Node, Value
from support.checks import assert_same, assert_shapes_hold
from support.lite import run_in_litert, to_bytes


def value(name, dtype="int32", shape=()):
    return Value(name, Declared(np.dtype(dtype), shape) if dtype else Declared(None, shape, "other"))


def node(op, inputs, outputs, **attrs):
    return Node(op, tuple(inputs), tuple(outputs), attrs, dialect="lite")


def state(prefix):
    return value(f"{prefix}_i"), value(f"{prefix}_n"), value(f"{prefix}_rows", "float32", (None, 2))


def counting_loop(comparison, step):
    """Adds one row for as long as `i` compares so with the number of rows of the input."""
    tested, going, given, final = state("test"), value("going", "bool"), state("body"), state("final")
    test = Graph((node(comparison, tested[:2], [going]),), tested, (going,), "test")
    i, _, rows = state("next")
    nodes = (
        node("ADD", [given[0], Value.of("step", step, np.int32)], [i]),
        node("CONCATENATION", [given[2], Value.of("row", [[1, 2]], np.float32)], [rows], axis=0),
    )
    body = Graph(nodes, given, (i, given[1], rows), "body")
    x, shape, n = value("x", "float32", (None, 2)), value("shape", shape=(2,)), value("n")
    nodes = (
        node("SHAPE", [x], [shape], out_type=np.dtype("int32")),
        node("GATHER", [shape, Value.of("first", 0, np.int32)], [n]),
        node("WHILE", [Value.of("start", 1, np.int32), n, x], final, cond=test, body=body),
    )
    return to_bytes(Module("tflite", Graph(nodes, (x,), (final[2],), "main")))


@pytest.mark.parametrize(("comparison", "step"), [("LESS", 1), ("LESS", 3), ("LESS_EQUAL", 2), ("EQUAL", 1)])
def test_a_counter_gives_while_a_trip_count(comparison, step):
    data = counting_loop(comparison, step)
    model = shapestep.load(data)
    for rows in (1, 2, 3, 4, 5, 8):
        feeds = {"x": np.ones((rows, 2), np.float32)}
        outputs = run_in_litert(data, feeds)
        assert assert_shapes_hold(model, feeds, outputs)
        assert_same(list(model.run(feeds).outputs.values()), outputs)


def assert_runs_like_litert(nodes, x, outputs, array):
    data = to_bytes(Module("tflite", Graph(tuple(nodes), (x,), tuple(outputs), "main")))
    model, wanted = shapestep.load(data), run_in_litert(data, [array])
    for _ in range(2):
        assert_same(list(model.run([array]).outputs.values()), wanted)
    assert assert_shapes_hold(model, {x.name: array}, wanted)


def test_a_variable_is_set_up_once_a_run_and_keeps_what_is_assigned():
    first, handle = value("first", None), value("handle", None)
    x, before, total, after = (value(name, "float32", (2,)) for name in ("x", "before", "total", "after"))
    setup = (
        node("VAR_HANDLE", [], [first], shared_name="v"),
        node("ASSIGN_VARIABLE", [first, Value.of("initial", [1, 2], np.float32)], []),
    )
    nodes = [
        node("CALL_ONCE", [], [], init=Graph(setup, (), (), "init")),
        node("VAR_HANDLE", [], [handle], shared_name="v"),
        node("READ_VARIABLE", [handle], [before]),
        node("ADD", [before, x], [total]),
        node("ASSIGN_VARIABLE", [handle, total], []),
        node("READ_VARIABLE", [handle], [after]),
    ]
    assert_runs_like_litert(nodes, x, [before, after], np.float32([10, 20]))


def test_a_table_finds_its_keys_and_gives_the_default_for_others():
    table, size = value("table", None, (1,)), value("size", "int64", (1,))
    x, found = value("x", "int64", (3,)), value("found", object, (3,))
    keys, words = Value.of("keys", [4, 7, 4], np.int64), Value.of("words", [b"a", b"b", b"c"], object)
    nodes = [
        node("HASHTABLE", [], [table], table_id=3, key_dtype=np.dtype("int64"), value_dtype=np.dtype(object)),
        node("HASHTABLE_IMPORT", [table, keys, words], []),
        node("HASHTABLE_FIND", [table, x, Value.of("default", [b"?"], object)], [found]),
        node("HASHTABLE_SIZE", [table], [size]),
    ]
    data = to_bytes(Module("tflite", Graph(tuple(nodes), (x,), (found, size), "main")))
    feeds = [np.int64([7, 5, 4])]
    got, wanted = shapestep.load(data).run(feeds).outputs, run_in_litert(data, feeds)
    assert got["found"].astype(bytes).tolist() == wanted[0].tolist()
    assert_same(got["size"], wanted[1])
