"""The linter of the project's own conventions finds what it is for."""

import pytest
from conventions import faults_in


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("graph/view/a.cpp", 'if (graph.meaning(op).name == "relu") {'),
        ("graph/view/a.h", 'return meaning.name.ends_with("dropout");'),
        ("recorder/a.cpp", 'call.schema->name.find("fake_quant")'),
        ("graph/fusion/a.cpp", 'rewrite.run("aten::gelu", {});'),
        ("ui/a.cpp", 'graph.name(op) != "mine::relu"'),
        ("recorder/python/a.py", "graph.call_function(torch.ops.aten.clone.default)"),
    ],
)
def test_an_op_that_is_known_by_name_is_a_fault_outside_the_table(name, line):
    assert len(list(faults_in(name, line, True))) == 1
    assert list(faults_in("graph/ops/op.cpp", line, True)) == []


def test_comments_and_enums_are_none_and_a_missing_header_is_one():
    assert list(faults_in("graph/a.cpp", 'graph.is(op, OpKind::Relu); // "aten::relu"', True)) == []
    assert list(faults_in("graph/a.cpp", "", False)) == ["graph/a.cpp has no header of the same name."]
