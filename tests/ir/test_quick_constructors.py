import copy
from dataclasses import FrozenInstanceError, replace

import pytest

from shapestep.ir import Declared, Node, Value
from shapestep.ir.graph import new_node
from shapestep.ir.value import new_value


def test_a_value_has_its_arguments_and_defaults_and_is_frozen():
    value = new_value("x", is_state=True)
    assert type(value) is Value
    assert (value.name, value.declared, value.constant, value.is_state) == ("x", Declared(), None, True)
    assert value != new_value("x", is_state=True) and copy.copy(value).name == "x"
    with pytest.raises(FrozenInstanceError):
        value.name = "y"


def test_nodes_get_ids_from_one_counter_and_attributes_of_their_own():
    nodes = [make("Relu", (), ()) for make in (Node, new_node, Node, new_node)]
    assert {type(node) for node in nodes} == {Node}
    assert len({node.id for node in nodes}) == len({id(node.attrs) for node in nodes}) == 4
    assert replace(nodes[1], name="edited").id == nodes[1].id
