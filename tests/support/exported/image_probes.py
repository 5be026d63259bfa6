"""The probes that take images."""

import torch
import torch.nn.functional as F
from probes import eighths
from torch import nn
from torch.export import Dim


class Images(nn.Module):
    sizes = ((2, 7, 6), (1, 5, 8))

    def inputs(self, batch, height, width):
        return (eighths(batch, 2, height, width),)

    def dynamic(self):
        return [{0: Dim.DYNAMIC, 2: Dim.AUTO, 3: Dim.AUTO}]


class Spatial(Images):
    def __init__(self):
        super().__init__()
        self.w, self.b = nn.Parameter(eighths(2, 2, 3, 2)), nn.Parameter(eighths(2))

    def forward(self, x):
        w, b, one = self.w, self.b, x[:1, :1]
        return (
            *(
                F.conv2d(x, w, b, 2, 1),
                F.conv2d(x[0], w, dilation=(1, 2)),
                F.conv2d(x[:1], w[:, :1], None, groups=2),
            ),
            *(
                F.conv2d(x, w[:1], padding="same"),
                F.conv1d(x[:, :, 0], w[..., 0], b, 2),
                F.conv3d(x[:, None], w[None, :1]),
            ),
            *(
                F.conv_transpose2d(one, w[:1, :1], b[:1], 2, 1, 1),
                F.conv_transpose1d(x[:, :, 0], w[:, :1, 0], groups=2),
            ),
            *(
                F.max_pool2d(x, 2),
                *F.max_pool2d(x, 3, 2, 1, return_indices=True),
                F.max_pool2d(x[0], 2, ceil_mode=True),
            ),
            *(
                F.max_pool1d(x[:, 0, :, :5], 2, 1, dilation=2),
                F.avg_pool2d(x, 3, 2, 1),
                F.avg_pool1d(x[0], 2, ceil_mode=True),
            ),
            *(
                F.avg_pool2d(x, 3, 2, 1, True, False),
                F.avg_pool2d(x, 2, divisor_override=3),
                F.adaptive_avg_pool2d(x, 1),
            ),
            *(
                F.adaptive_avg_pool2d(x, (3, 4)),
                *F.adaptive_max_pool2d(x, (2, 3), True),
                F.unfold(one, 2, stride=2),
            ),
            *(
                F.interpolate(one, scale_factor=2),
                F.interpolate(one, scale_factor=0.7),
                F.interpolate(one, (4, 5), mode="nearest-exact"),
            ),
            *(
                F.interpolate(one, scale_factor=1.5, mode="bilinear"),
                F.interpolate(one, (3, 9), mode="bilinear", align_corners=True),
            ),
            *(
                F.interpolate(one, (4, 7), mode="bicubic"),
                F.interpolate(one, (3, 3), mode="bilinear", antialias=True),
            ),
            *(
                F.interpolate(one, (3, 4), mode="bicubic", antialias=True),
                F.interpolate(x[0], 4, mode="linear"),
            ),
            *(F.pixel_shuffle(torch.cat([x, -x], 1)[:1], 2), F.pixel_unshuffle(one[..., :4, :4], 2)),
            *(
                F.grid_sample(x, x.permute(0, 2, 3, 1)[:, :2] / 2, align_corners=False),
                F.fold(F.unfold(one, 2), x.shape[2:], 2),
            ),
        )


class Rewritable(Images):
    """Chains that passes shorten, and some that only look as if they could."""

    sizes = ((2, 7, 6), (1, 6, 9))

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(2, 2, 3, 2, bias=index % 2) for index in range(4))
        self.spread, self.linear = nn.ConvTranspose2d(2, 4, 1, groups=2), nn.Linear(2, 2)
        self.norm, self.bare = nn.LayerNorm(2), nn.LayerNorm(2, elementwise_affine=False)
        self.register_buffer("gains", eighths(4, 1, 1))

    def forward(self, x):
        even, uneven, single, wide = self.convs
        rows, gains = x[:, :, 0].mT, self.gains
        return (
            *(
                even(F.pad(x, (1, 1, 2, 2))),
                uneven(F.pad(x[..., :5, :5], (1, 0, 1, 0))),
                single(x[0]) * gains[:2],
            ),
            *(
                wide(x) * gains[:2].double(),
                self.spread(x[..., :2, :2]) * gains + 1,
                self.linear(rows) / 4 - 1,
            ),
            *(self.norm(rows) * 2 + 1, self.bare(rows) * 2, rows[:, 1:][:, :2], rows[..., 0] * rows[..., 1]),
            *(
                x.transpose(0, 1).transpose(1, 3).sum(1),
                rows.unsqueeze(0).flatten(0, 2),
                rows.relu().clamp(max=1),
            ),
        )


class ConvNet(Images):
    """Its height and width are derived dims, multiples of 4."""

    sizes = ((2, 8, 12), (1, 16, 8), (3, 12, 20))

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.down = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.Hardswish())
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(4, 3))
        self.stem[1].running_mean.normal_()
        self.stem[0].to(memory_format=torch.channels_last)

    def dynamic(self):
        return [{0: Dim("batch", max=8), 2: 4 * Dim("h", min=2, max=16), 3: 4 * Dim("w", min=2, max=16)}]

    def forward(self, image):
        skip = self.stem(image)
        merged = F.interpolate(self.down(skip), scale_factor=2)
        merged += skip
        return self.head(merged)


PROGRAMS = (Spatial, Rewritable, ConvNet)
