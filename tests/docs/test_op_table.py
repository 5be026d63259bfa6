from docs.op_table import PAGE, refreshed


def test_the_list_of_ops_is_that_of_the_registry():
    assert PAGE.read_text() == refreshed(), "run: python tests/docs/op_table.py"
