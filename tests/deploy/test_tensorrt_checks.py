"""What the `tensorrt` deployer checks on a machine with no GPU."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import kdkit
from kdkit_deploy.tensorrt import half
from kdkit_deploy.tensorrt.targets import check_for_target
from support.runs import entries, refusal, toy

without_tensorrt = pytest.mark.skipif(find_spec("tensorrt") is not None, reason="needs a machine without TensorRT")


def with_quirk(quirk, **options):
    return toy(
        student={"use": "perceptron", "quirk": quirk}, deploy={"use": "tensorrt", "check_samples": 300} | options
    )


def graph(*nodes, opset=13):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 2]) for name in "xy")
    model = helper.make_model(helper.make_graph(nodes, "g", [x], [y]), opset_imports=[helper.make_opsetid("", opset)])
    model.ir_version = 7
    return onnx.shape_inference.infer_shapes(model)


@without_tensorrt
def test_without_tensorrt_the_bundle_is_written_and_the_next_command_printed(run, cli):
    entry = json.loads((run / "result.json").read_bytes())["deploy"][1]
    assert (entry["ran"], entry["simulated"], entry["latency_ms"], entry["agreement"]) == (False, True, None, 1)
    assert 1e-5 < entry["output_error"] < 1e-2
    printed = cli("deploy", run, "--to", "tensorrt").out
    assert "kdkit deploy run --to deploy/tensorrt --host USER@BOARD" in printed
    assert "no real GPU or Jetson" in printed
    assert "run.py doctor" in cli("bench", run / "deploy/tensorrt").err


def test_the_readme_has_the_trtexec_line_for_each_generation(run):
    lines = (run / "deploy/tensorrt-2/README.md").read_text(encoding="utf-8").splitlines()
    old, middle, new = (set(line.split()) for line in lines if line.startswith("    trtexec"))
    assert {"--fp16", "--workspace=100", "--minShapes=input:1x3x4x27x1", "--maxShapes=input:4x3x20x27x1"} < old
    assert {"--fp16", "--onnx=model.onnx", "--memPoolSize=workspace:100"} < middle
    assert "--onnx=model.fp16.onnx" in new
    assert "--fp16" not in new


def test_an_operator_that_the_nano_lacks_is_refused_by_node_and_layer_but_passes_on_a_xavier():
    assert "node /odd.1/Mod, in layer odd.1: Mod is not supported" in refusal(with_quirk("mod"))
    assert not entries("models")
    passed = kdkit.run(with_quirk("mod", target="jetson-xavier", precision="fp32"))["deploy"][0]
    assert passed["details"]["opset"] == 16


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("ab,ab,ab->ab", "more than two"),
        ("...b,...b->...b", "ellipsis"),
        ("Ab,Ab->Ab", "capital"),
        ("aa,ab->ab", "diag"),
    ],
)
def test_einsum_equations_that_tensorrt_cannot_parse(equation, cause):
    node = helper.make_node("Einsum", ["x"] * (equation.count(",") + 1), ["y"], "/mix/Einsum", equation=equation)
    with pytest.raises(kdkit.KdkitError, match=f"layer mix: Einsum .* {cause}"):
        check_for_target(graph(node), "jetson-nano")


def test_the_opset_operators_and_constant_weights_are_read_from_the_file():
    model = graph(helper.make_node("LayerNormalization", ["x", "x"], ["y"], "/norm/LayerNormalization"), opset=17)
    with pytest.raises(kdkit.KdkitError, match=r"opset 17, and the most is 13\n.*LayerNormalization is not"):
        check_for_target(model, "jetson-nano")
    check_for_target(model, "jetson-orin")
    check_for_target(graph(helper.make_node("Einsum", ["x", "x"], ["y"], equation="ab,ab->ab")), "jetson-nano")
    with pytest.raises(kdkit.KdkitError, match="Conv needs its input 1 to be a constant"):
        check_for_target(graph(helper.make_node("Conv", ["x", "x"], ["y"], "Conv")), "jetson-orin")


def test_xor_needs_a_newer_tensorrt_than_the_nanos():
    model = graph(helper.make_node("Xor", ["x", "x"], ["y"], "/mask/Xor"))
    with pytest.raises(kdkit.KdkitError, match="layer mask: Xor is not supported"):
        check_for_target(model, "jetson-nano")
    check_for_target(model, "jetson-xavier")


def test_int8_is_refused_for_the_nano():
    assert "jetson-nano has no INT8" in refusal(with_quirk("none", precision="int8"))


def test_the_simulation_rounds_and_overflows_as_fp16_does():
    model = graph(helper.make_node("Mul", ["x", "x"], ["s"], "square"), helper.make_node("Sqrt", ["s"], ["y"], "root"))
    x = np.array([[1.2345678, 300]], np.float32)
    with np.errstate(over="ignore"):
        expected = np.sqrt(x.astype(np.float16) ** 2)
    assert np.isinf(expected[0, 1])
    np.testing.assert_array_equal(half.Simulation(half.halved(model, [], simulate=True)).infer({"x": x}), expected)
    assert half.nodes_needing_fp32(model, [{"x": x}]) == ["square", "root"]
    assert half.nodes_needing_fp32(model, [{"x": x / 10}]) == []


@without_tensorrt
@pytest.mark.parametrize("quirk", ["squares", "epsilon"])
def test_what_fp16_cannot_hold_is_kept_in_fp32(quirk, monkeypatch):
    result = kdkit.run(with_quirk(quirk))
    (entry,) = result["deploy"]
    assert entry["agreement"] >= 0.995
    assert "/odd.1/Sqrt" in entry["details"]["fp32_nodes"]
    assert all(node.startswith("/odd.1/") for node in entry["details"]["fp32_nodes"])
    typed = onnx.load(Path(result["run"], entry["path"], "model.fp16.onnx"))
    onnx.checker.check_model(typed, full_check=True)
    types = {v.name: v.type.tensor_type.elem_type for v in onnx.shape_inference.infer_shapes(typed).graph.value_info}
    computed = {node.op_type: types.get(node.output[0]) for node in typed.graph.node}
    assert (computed["Sqrt"], computed["Tanh"]) == (TensorProto.FLOAT, TensorProto.FLOAT16)

    monkeypatch.setattr(half, "nodes_needing_fp32", lambda *_: [])
    assert "tensorrt deployment failed" in refusal(with_quirk(quirk), out="unguarded")


@without_tensorrt
def test_fp16_that_still_disagrees_fails_and_offers_fp32():
    message = refusal(with_quirk("cancels"))
    assert "agrees with PyTorch on" in message
    assert "`precision: fp32`" in message
    assert kdkit.run(with_quirk("cancels", precision="fp32"))["deploy"][0]["agreement"] == 1
