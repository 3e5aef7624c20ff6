import pytest
import torch

import kdkit
from kdkit_skeleton.layouts import Layout
from kdkit_skeleton.models.drop_graph import DropGraph
from kdkit_skeleton.models.graphs import directed_adjacency
from kdkit_skeleton.models.streams import Streams

EVERY_MODEL = ["stgcn", "ctrgcn", "slgcn", "tdgcn", "stagcn", "signconv"]
# Edges in either direction, a loop, and a joint with no bone.
OWN = {"joints": ["a", "b", "c", "d"], "edges": [["b", "a"], ["b", "c"], ["c", "a"]]}
ARM = Layout(joints=["shoulder", "wrist", "tip"], edges=[["wrist", "shoulder"], ["wrist", "tip"]], anchors=["wrist"])


def build(block, classes=226, layout="sign27", dimensions=2):
    spec = kdkit.DataSpec(list(map(str, range(classes))), {"layout": layout, "dimensions": dimensions})
    return kdkit.build_model(block, spec)


def parameters(block):
    return sum(parameter.numel() for parameter in build(block).parameters())


@pytest.mark.parametrize(
    ("name", "published"), [("stgcn", 3_144_626), ("ctrgcn", 1_492_316), ("tdgcn", 1_418_080), ("slgcn", 3_838_584)]
)
def test_teachers_have_the_official_parameter_counts(name, published):
    assert parameters(name) == published


@pytest.mark.parametrize("name", ["stagcn", "signconv"])
@pytest.mark.parametrize(("size", "published"), [("m", 480_000), ("s", 72_000)])
def test_students_have_the_published_sizes(name, size, published):
    assert parameters({"use": name, "size": size}) == pytest.approx(published, rel=0.03)


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize(("layout", "joints", "dimensions", "frames"), [("hands20", 20, 2, 2), (OWN, 4, 3, 13)])
def test_every_model_trains_on_any_layout_width_and_length(name, layout, joints, dimensions, frames):
    model = build({"use": name, "width": 0.2, "streams": ["bone", "joint_motion"]}, 5, layout, dimensions).train()
    model.start_epoch(9, 10)
    clips = torch.randn(3, dimensions + 1, frames, joints, 1)

    output = model(kdkit.Batch(clips, ["a", "b", "c"], torch.zeros(3), torch.ones(3)))
    output.logits.square().sum().backward()

    torch.testing.assert_close(model.head()(output.features["pooled"]), output.logits)
    assert output.logits.shape == (3, 5)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_people_are_averaged():
    pair, single = (build({"use": "ctrgcn", "width": 0.25, "people": people}, 5).bare() for people in (2, 1))
    weights = {key: value for key, value in pair.state_dict().items() if "data_bn" not in key}
    single.load_state_dict(weights, strict=False)
    pair.data_bn.reset_parameters()
    single.data_bn.reset_parameters()
    pair, single, clips = pair.double(), single.double(), torch.randn(2, 3, 8, 27, 2, dtype=torch.float64)
    torch.testing.assert_close(pair(clips), (single(clips[..., :1]) + single(clips[..., 1:])) / 2)


def test_streams_by_hand():
    x = torch.tensor([[1.0, 3, 7], [2, 5, 0], [4, 6, 9]])  # the tip is missing in the middle frame
    seen = torch.tensor([[1.0, 1, 1], [1, 1, 0], [1, 1, 1]])
    streams = Streams(["joint", "bone", "local", "joint_motion", "bone_motion"], ARM, coordinates=1)

    joint, bone, local, joint_motion, bone_motion, flags = streams(torch.stack([x, seen])[None])[0].tolist()

    assert (joint, flags) == (x.tolist(), seen.tolist())
    assert bone == [[1, 2, 4], [2, 3, 0], [4, 2, 3]]
    assert local == [[0, 0, 12], [0, 0, 0], [0, 0, 9]]
    assert joint_motion == [[1, 2, 0], [2, 1, 0], [0, 0, 0]]
    assert bone_motion == [[1, 1, 0], [2, -1, 0], [0, 0, 0]]


def test_drop_graph_drops_about_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    drop = DropGraph(directed_adjacency(ARM))
    drop.rate = 0.1
    dropped = drop(torch.ones(2000, 1, 16, 3))
    assert (dropped == 0).float().mean().item() == pytest.approx(1 - 0.9**2, abs=0.03)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert drop.eval()(torch.ones(2, 1, 16, 3)).eq(1).all()


def test_drop_graph_stays_finite_when_it_drops_everything():
    torch.manual_seed(0)
    drop = DropGraph(directed_adjacency(ARM))
    drop.rate = 0.99
    outputs = torch.cat([drop(torch.ones(1, 2, 1, 3)) for _ in range(20)] + [drop(torch.zeros(1, 2, 1, 3))])
    assert outputs.isfinite().all()
    assert outputs[:20].flatten(1).eq(0).all(1).any()


def test_slgcn_holds_its_graphs_still_in_the_first_epoch():
    model = build({"use": "slgcn", "width": 0.25}, 5).train()
    for epoch, learns in ((0, False), (1, True)):
        model.start_epoch(epoch, 10)
        model.bare()(torch.randn(2, 3, 4, 27, 1)).sum().backward()
        assert (model.bare().l1.gcn1.DecoupleA.grad is not None) == learns


def test_initialisation_follows_the_papers():
    torch.manual_seed(0)
    ctr, sl, st = (build(name).bare().state_dict() for name in ("ctrgcn", "slgcn", "stgcn"))
    assert ctr["l3.gcn1.bn.weight"].eq(1e-6).all()
    assert ctr["l3.gcn1.alpha"] == 0
    assert ctr["fc.weight"].std().item() == pytest.approx((2 / 226) ** 0.5, rel=0.05)
    assert sl["l9.gcn1.Linear_weight"].std().item() == pytest.approx((0.5 / 768) ** 0.5, rel=0.05)
    assert sl["l9.conv_ta.weight"].eq(0).all()
    assert st["st_gcn_networks.8.tcn.2.weight"].std().item() == pytest.approx(0.02, rel=0.05)
