"""Models and datasets as a user has them. Nothing here knows of kdkit."""

from collections import OrderedDict

import torch
from torch import nn
from torch.utils.data import Dataset, TensorDataset


def mlp(outputs=3, hidden=16, inputs=6):
    body = [nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.1)]
    return nn.Sequential(*body, nn.Linear(hidden, outputs))


def oracle(order=(0, 1, 2)):
    """Right on `points` without training. Its logits are the classes in `order`."""
    model = nn.Sequential(nn.Linear(6, 6), nn.Linear(6, len(order)))
    weights = {"0.weight": torch.eye(6), "0.bias": torch.zeros(6), "1.bias": torch.zeros(len(order))}
    model.load_state_dict(weights | {"1.weight": 5 * torch.eye(6)[list(order)]})
    return model


def points(count=96, seed=0):
    labels = torch.arange(count) % 3
    noise = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
    dataset = TensorDataset(torch.eye(6)[labels] + 0.2 * noise, labels)
    dataset.classes = ["red", "green", "blue"]
    return dataset


def more_points():
    return points(60, seed=1)


class NoisyPoints(Dataset):
    def __init__(self):
        self.points = points()

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        inputs, label = self.points[index]
        return inputs + 0.05 * torch.randn(6), label


class Cnn(nn.Module):
    """It declares its head first, and flattens with `view`, as people do."""

    def __init__(self, channels=16, side=8, outputs=4):
        super().__init__()
        self.classifier = nn.Linear(channels * 4, outputs)
        self.early = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
        self.late = nn.Sequential(nn.Conv2d(8, channels, 3, 16 // side, 1), nn.ReLU())
        self.pool = nn.MaxPool2d(side // 2)
        self.unused = nn.Linear(3, 3)

    def forward(self, x):
        x = self.pool(self.late(self.early(x)))
        return self.classifier(x.view(x.size(0), -1))


class Vit(nn.Module):
    """Sixteen patches of a 32-pixel image, after a class token."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 12, 8, 8)
        self.token = nn.Parameter(torch.zeros(1, 1, 12))
        self.block = nn.TransformerEncoderLayer(12, 2, 24, batch_first=True)
        self.head = nn.Linear(12, 4)

    def forward(self, x):
        tokens = self.patches(x).flatten(2).transpose(1, 2)
        return {"logits": self.head(self.block(torch.cat([self.token.expand(x.shape[0], -1, -1), tokens], 1))[:, 0])}


def row_reader():
    """Treats an image as a sequence, which has no grid."""
    layers = {"rows": nn.Flatten(1, 2), "conv": nn.Conv1d(96, 5, 3), "flat": nn.Flatten(), "fc": nn.Linear(150, 4)}
    return nn.Sequential(OrderedDict(layers))


def sentences():
    """The class is the first word's remainder by 3."""
    words = torch.randint(1, 10, (120, 5), generator=torch.Generator().manual_seed(0))
    extras = {"attention_mask": torch.ones(5, dtype=torch.long), "text": "ignored"}
    return [{"input_ids": row, **extras, "label": int(row[0]) % 3} for row in words]


class TextModel(nn.Module):
    def __init__(self, reads_mask=False):
        super().__init__()
        self.reads_mask = reads_mask
        self.words = nn.Embedding(10, 8)
        self.attend = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
        self.out = nn.Linear(8, 3)

    def forward(self, input_ids, attention_mask=None):
        padding = attention_mask == 0 if self.reads_mask else None
        return (self.out(self.attend(self.words(input_ids), src_key_padding_mask=padding)[:, 0]),)


def flags():
    inputs = torch.randn(160, 6, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, (inputs[:, :3] > 0).float())


def heights():
    inputs = torch.randn(160, 6, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, 2 * inputs[:, 0] - inputs[:, 1])


def cnn_without_batch_norm():
    model = Cnn()
    model.early[1] = nn.Identity()
    # Smooth too: rounding can tip a ReLU or a maximum, and two equal trainings then part.
    model.early[2], model.late[1], model.pool = nn.Tanh(), nn.Tanh(), nn.AvgPool2d(4)
    return model
