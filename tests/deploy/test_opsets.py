"""Graphs that are lowered for older runtimes give PyTorch's outputs."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from torch import nn
from torch.nn import functional as F

import kdkit
from kdkit.deployment.onnx_graph import at_opset, capture
from kdkit_deploy.edge.onnxruntime_backend import open_session
from kdkit_deploy.tensorrt.targets import check_for_target
from support.runs import on_shapes


class Sequences(nn.Module):
    """Each layer whose operator changed between opsets 13 and 18, or that kdkit translates itself."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(8, 8, batch_first=True, bias=False)
        self.rnn = nn.RNN(8, 8, nonlinearity="relu")
        self.attention = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.convolutions = nn.Sequential(
            nn.Conv1d(8, 8, 3), nn.Hardswish(), nn.BatchNorm1d(8), nn.GroupNorm(2, 8), nn.Mish(), nn.MaxPool1d(2)
        )

    def forward(self, x):
        recurrent, (last, cell) = self.lstm(x)
        steps = self.convolutions(self.attention(self.gru(recurrent)[0]).transpose(1, 2))
        parts = [last[-2], cell[1], self.rnn(x.transpose(0, 1))[1][0], x.chunk(3, 2)[2].logsumexp(1)]
        parts += [F.adaptive_avg_pool1d(steps, 1)[..., 0], F.adaptive_max_pool1d(steps, 1)[..., 0]]
        parts += [F.scaled_dot_product_attention(x, x, x, is_causal=True).mean(1), x.triu(1).sum(1), x.tril(-2).sum(1)]
        parts += [x.chunk(2, 1)[1].mean(1), x.amax(1, keepdims=True)[:, 0]]
        parts += [F.adaptive_avg_pool3d(x[:, None, :, :, None], (None, 1, 1)).mean((2, 3, 4))]
        return torch.cat([*parts, F.normalize(x, dim=2).std(1), x.amin((1, -1))[:, None]], 1)


def test_a_lowered_graph_gives_pytorchs_outputs_at_any_batch_size_and_length():
    module = Sequences().eval()
    captured = capture(module, {"input": torch.randn(2, 12, 8)}, {"input": [0, 1]}, 18)
    for opset in (13, 16, 17, 18):
        model = at_opset(captured, opset)
        assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", opset)]
        session = open_session(model.SerializeToString())
        for x in (torch.randn(1, 12, 8), torch.randn(3, 7, 8)):
            np.testing.assert_allclose(session.run(None, {"input": x.numpy()})[0], module(x).detach(), atol=1e-5)


class Guards(nn.Module):
    def forward(self, x):
        clips = x.clamp(-2, 2).relu() + x.clamp(-1, 1).relu() + x.clamp(-2, -1).relu()
        logs = (x.relu() + 1e-8).log() + (-(-x.relu() - 1e-8)).log()
        return torch.cat([clips, logs, (x.clamp(-1, 1) * (1 - 1e-6)).acos(), (x.sign() / (1 + 1e-6)).acos()], 1)


def test_the_export_keeps_tiny_constants_and_every_clip():
    x = torch.tensor([[-9, -0.5, 0.5, 9]])
    session = open_session(at_opset(capture(Guards(), {"input": x}, {"input": []}, 18), 13).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"input": x.numpy()})[0], Guards()(x), atol=1e-4)


def test_convnext_reaches_the_nano_and_ncnn_and_its_file_names_no_source_file():
    student = {"use": "timm", "model": "test_convnext", "pretrained": False, "input": {"size": 32}}
    deployers = [{"use": "tensorrt", "precision": "fp32", "check_samples": 0}, {"use": "ncnn", "check_samples": 0}]
    result = kdkit.run(on_shapes(student=student, deploy=deployers), out="run")
    assert all(bundle["agreement"] == 1 and bundle["output_error"] < 1e-4 for bundle in result["deploy"])
    file = Path("run/deploy/tensorrt/model.onnx")
    check_for_target(model := onnx.load(file), "jetson-nano")
    assert (model.opset_import[0].version, model.ir_version) == (13, 7)
    assert str(Path(timm.__file__).parent).encode() not in file.read_bytes()


def test_an_operator_that_onnx_lacks_is_refused_with_its_layer():
    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x)

    with pytest.raises(kdkit.KdkitError, match=r"eigh.* in the layer 1: ") as raised:
        capture(nn.Sequential(nn.ReLU(), Spectrum()), {"input": torch.ones(1, 3, 3)}, {"input": []}, 18)
    assert len(str(raised.value)) < 400
