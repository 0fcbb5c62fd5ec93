"""Two gloo ranks on loopback. Each saves its own file, with its collectives as ops."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import Graph, run

import fusescope


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, Path(__file__).with_name("ranks.py")]
    subprocess.run(command, cwd=folder, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=280)
    return folder


def collectives(graph):
    return [op for op in graph.ops if op["category"] == "communication"]


@pytest.mark.parametrize("rank", [0, 1])
def test_data_parallel(folder, rank):
    graph = Graph.export(folder / f"ddp{rank}.fsr")
    assert graph.calls == ["", "module", "module.0", "module.1"]
    assert {op["name"] for op in collectives(graph)} == {"c10d::broadcast_", "c10d::allreduce_"}
    assert graph.op("c10d::allreduce_")["id"] in graph.reached_from(graph.inputs[0])
    assert graph.op("sqrt")["id"] in graph.reached_from(graph.op("c10d::allreduce_")["id"])


@pytest.mark.parametrize("rank", [0, 1])
def test_tensor_parallel(folder, rank):
    graph = Graph.export(folder / f"parallel{rank}.fsr")
    reduce = graph.op("_c10d_functional::all_reduce")
    assert graph.path_of(reduce) == ["2"]
    assert reduce["id"] in graph.reached_from(graph.inputs[0])
    assert graph.outputs[0] in graph.reached_from(reduce["id"])
    assert [param["name"] for param in graph.params] == ["0.weight", "0.bias", "2.weight", "2.bias"]


def total_of(file):
    return fusescope.Recording.load(file).summary()["total"]


@pytest.mark.filterwarnings("ignore")
def test_under_tensor_parallelism_every_figure_is_this_ranks(folder):
    total = total_of(folder / "parallel0.fsr")
    assert (total["parameters"], total["flops"]) == (8 * 8 + 8 + 8 * 8 + 8, 2 * (2 * 4 * 8 * 8))
    assert "this rank's" in Graph.export(folder / "parallel0.fsr").stderr
    step = fusescope.Recording.load(folder / "parallel_step0.fsr").summary()["memory"]
    assert step["peak_bytes"] < 2 * 4 * total["parameters"] + 4 * 4 * 8 * 4  # The gradients, and a few activations.


@pytest.mark.filterwarnings("ignore")
def test_a_product_whose_shards_are_moved_first_has_unknown_flops(folder):
    assert total_of(folder / "aligned0.fsr")["flops"] == 2 * 4 * 4 * 4
    assert [total_of(folder / f"{name}0.fsr")["unknown_flops"] for name in ("aligned", "cut", "moved")] == [0, 1, 1]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_collective_inside_another_op_is_kept(folder, rank):
    graph = Graph.export(folder / f"implicit{rank}.fsr")
    first = collectives(graph)[0]
    assert first["id"] in graph.reached_from(graph.inputs[0])
    assert graph.outputs[0] in graph.reached_from(first["id"])
    assert graph.dependences() == [[0, 1]]


def test_a_collectives_result_is_measured_once_it_has_arrived(folder):
    graph = Graph.export(folder / "late0.fsr")
    read = [graph.nodes[start] for start, end in graph.edges_of("data") if graph.nodes[end]["name"] == "aten::neg"]
    assert [each["stats"]["max"] for each in read[:3]] == [1 + 2, 2, -2]
    for op in collectives(graph):
        for result in (edge["to"] for edge in graph.after[op["id"]] if edge["kind"] == "data"):
            if stats := graph.nodes[result].get("stats"):
                assert stats["max"] == (2 if "gather" in op["name"] else 1 + 2)
    assert [graph.nodes[each]["stats"]["max"] for each in graph.outputs] == [-3, 2, -3]


def test_another_ranks_nan_is_not_laid_to_the_next_op_alone(folder):
    assert "Or it came from c10d::allreduce_ at ranks.py" in run("summary", folder / "nan0.fsr").stdout
    assert "Or it came" not in run("summary", folder / "nan1.fsr").stdout


def test_asking_for_a_results_shape_is_no_wait(folder):
    graph = Graph.export(folder / "early0.fsr")
    assert graph.nodes[graph.after[graph.op("c10d::allreduce_")["id"]][0]["to"]]["stats"]["max"] == 1 + 2


@pytest.mark.parametrize("shares", [False, True])
def test_a_gradients_norm_is_that_of_the_mean_over_the_ranks(folder, shares):
    [gradient] = Graph.export(folder / f"mean{shares}0.fsr").data["gradients"]
    assert gradient["norm"] == (1 + 2) / 2 * 16**0.5


def test_a_parameter_that_only_the_other_rank_used_has_its_gradient(folder):
    assert [each["norm"] for each in Graph.export(folder / "either0.fsr").data["gradients"]] == [16**0.5 / 2] * 2


def test_a_sharded_parameter_that_is_trained_is_not_frozen(folder):
    assert "frozen" not in run("summary", folder / "parallel0.fsr").stdout


FSDP = pytest.mark.parametrize("version", ["fsdp2", "fsdp1", "fsdp1_own"])
WHOLE = {"0": 8 * 128 + 128, "2": 128 * 128 + 128, "4": 128 * 8 + 8}


@FSDP
@pytest.mark.parametrize("kind", ["forward", "function", "step0", "step1"])
def test_under_fsdp_a_layer_has_its_whole_parameters(folder, version, kind):
    graph = Graph.export(file := folder / f"{version}_{kind}_0.fsr")
    assert not graph.stderr
    total = total_of(file)
    assert (total["parameters"], total["unread_parameters"], total["unknown_flops"]) == (sum(WHOLE.values()), 0, 0)
    linear = [layer["parameters"] for layer in graph.layers if layer["type"].endswith("Linear")]
    assert linear == list(WHOLE.values())
    if kind.startswith("step"):
        listed = {each["parameter"]: (each["exists"], each["norm"]) for each in graph.data["gradients"]}
        assert listed == {f"{layer}.{name}": (True, None) for layer in WHOLE for name in ("weight", "bias")}


@FSDP
def test_under_fsdp_memory_is_what_this_rank_takes(folder, version):
    """A thread of gloo's may hold on to a buffer for a while, so some steps take more than they need."""
    steps = [fusescope.Recording.load(folder / f"{version}_step{step}_0.fsr").summary() for step in range(1, 9)]
    memory = min((each["memory"] for each in steps), key=lambda each: each["total_bytes"])
    shards = 4 * sum(WHOLE.values()) / 2
    assert memory["by_use"]["optimizer_state"] == pytest.approx(2 * shards, rel=0.01)
    peaks = json.loads((folder / "facts0.json").read_text())[version]["peaks"]
    real = min(peaks, key=lambda peak: abs(peak - memory["peak_bytes"]))
    assert memory["peak_bytes"] == pytest.approx(real, rel=0.05)
    assert memory["total_bytes"] == pytest.approx(real + 3 * shards, rel=0.05)


@FSDP
@pytest.mark.parametrize("kind", ["forward", "backward", "after a call", "both", "function"])
def test_recording_does_not_change_how_a_sharded_model_trains(folder, version, kind):
    facts = json.loads((folder / "facts0.json").read_text())[version]
    assert facts[kind] == facts["plain"]


@FSDP
def test_recording_within_a_sharded_step_does_not_spoil_it(folder, version):
    plain, interrupted = json.loads((folder / "facts0.json").read_text())[version]["within a step"]
    assert plain == interrupted


def test_a_gathered_weight_has_its_values_from_the_collective_alone(folder):
    graph = Graph.export(folder / "fsdp2_step1_0.fsr")
    linear = graph.op("linear")["id"]
    assert linear in graph.reached_from(graph.op("c10d::_allgather_base_")["id"])
    assert {node["origin"] for node in graph.data["nodes"] if node.get("stands_in")} == {"held"}


def test_recording_a_static_graph_does_not_change_its_training_and_its_first_step_is_refused(folder):
    (plain, _), (recorded, refused) = json.loads((folder / "facts0.json").read_text())["static"]
    assert (recorded, refused) == (plain, [0])


def test_two_ranks_of_one_program_do_not_differ(folder):
    assert "No differences" in run("diff", folder / "parallel0.fsr", folder / "parallel1.fsr").stdout


def test_the_gradients_reduction_is_a_backward_op_of_the_layer_that_completes_its_bucket(folder):
    graph = Graph.export(folder / "step0.fsr")
    reduction = graph.op("c10d::allreduce_")
    assert (reduction["phase"], graph.path_of(reduction)) == ("backward", ["module", "module.0"])
    assert graph.nodes[reduction["forward_op"]]["name"] == "aten::linear"
    assert all(op["phase"] == "backward" and op["forward_op"] for op in graph.ops if op["id"] > reduction["id"])


@pytest.mark.parametrize("case", ["unsynced", "before the update"])
def test_a_recorded_forward_pass_leaves_no_trace_in_the_next_step(folder, case):
    plain, recorded = json.loads((folder / "facts0.json").read_text())[case]
    assert plain == recorded


def test_the_first_step_of_ddp_can_be_repeated(folder):
    assert "medians of 2 warm passes" in run("summary", folder / "warm0.fsr").stdout


@pytest.mark.parametrize("step", range(3))
def test_a_replicas_buckets_are_no_activations_although_its_second_step_makes_them(folder, step):
    graph = Graph.export(folder / f"zero{step}_0.fsr")
    assert graph.data["memory"]["saved_bytes"] == 4 * 4 * (8 + 128 + 128 + 8)
    assert not graph.stderr


def test_what_an_optimizer_broadcasts_after_its_inner_one_has_stepped_is_in_its_phase(folder):
    broadcasts = [op for op in Graph.export(folder / "zero2_0.fsr").ops if op["name"] == "c10d::broadcast_"]
    assert [op["phase"] for op in broadcasts] == ["optimizer"] * 6


def test_a_bucket_is_listed_by_its_first_use_and_not_by_the_shape_of_a_part(folder):
    assert "temporaries: from before the pass, first used by" in run("summary", folder / "zero2_0.fsr").stdout


def test_copying_buffers_for_a_broadcast_takes_no_flops(folder):
    assert total_of(folder / "step0.fsr")["unknown_flops"] == 0


def test_under_fsdp_the_advice_on_checkpointing_has_the_flops_that_it_really_adds(folder):
    advice = Graph.export(folder / "blocks0.fsr").data["memory"]["checkpointing"]
    real = Graph.export(folder / "checkpointed0.fsr").data["phases"]["recompute"]["flops"]
    assert [each["flops"] for each in advice] == [real] == [3 * 2 * 509 * 8 * 8]


def test_under_fsdp_a_recorded_step_starts_without_gradients(folder):
    fresh, later = (Graph.export(folder / f"{name}0.fsr").op_names for name in ("blocks", "after_a_step"))
    assert later.count("add_") == fresh.count("add_")


def test_the_ops_that_gather_weights_are_on_a_card_that_says_so(folder):
    assert ">communication<" in fusescope.Recording.load(folder / "blocks0.fsr").to_svg().split('class="legend')[0]


def test_an_op_that_waits_for_its_operand_is_not_followed_by_that_wait(folder):
    assert Graph.export(folder / "residual0.fsr").op_names[-1] == "add"


def test_a_changed_weight_is_found_where_it_is_used_and_is_never_called_the_same(folder):
    facts = json.loads((folder / "facts0.json").read_text())
    sharded, split = (facts[f"compared with {name}"] for name in ("fsdp2", "parallel"))
    assert (sharded["layer"], sharded["op"], sharded["weight"]) == ("4", "aten::linear", "4.weight")
    assert (split["layer"], split["weights_differ"]) == ("4", None)
