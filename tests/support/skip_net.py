"""A module with a skip connection, which fails at odd heights and widths."""

import torch
from torch import nn


class Skip(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.MaxPool2d(2)
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())

    def forward(self, x):
        down = self.pool(x)
        up = nn.functional.interpolate(self.body(down), scale_factor=2)
        return torch.cat([x, up], 1)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.skip = Skip()
        self.head = nn.Conv2d(7, 2, 1)

    def forward(self, x):
        return self.head(self.skip(x))
