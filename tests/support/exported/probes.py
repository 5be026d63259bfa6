"""Small torch programs with dynamic sizes. Each family is exported as one program with many outputs."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

aten = torch.ops.aten


def eighths(*shape):
    """Numbers with few bits, so that the stored answers compress well."""
    return torch.randint(-24, 24, shape) / 8 + 1 / 16


class Rows(nn.Module):
    """`x` and `y` are float `[batch, length, 4]`, and `i` holds integers from 0 to 3 as `[batch, length]`."""

    sizes = ((2, 5), (1, 3), (2, 4))

    def inputs(self, batch, length):
        return eighths(batch, length, 4), eighths(batch, length, 4), torch.randint(4, (batch, length))

    def dynamic(self):
        return [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC(min=3, max=40)}] * 3


class Elementwise(Rows):
    def forward(self, x, y, i):
        x, y = x[..., 0], y[..., 1]
        m, p, n = x > 0, x.abs(), x.shape[1]
        named = (
            "abs neg sign floor ceil round trunc square reciprocal exp tanh erf erfc sin cos tan sinh cosh"
        )
        named += " asinh atan expm1 exp2 sigmoid relu isnan isinf isfinite nan_to_num logical_not"
        activations = (
            "silu mish gelu selu celu elu hardswish hardsigmoid hardtanh relu6 leaky_relu softplus logsigmoid"
        )
        return (
            *(getattr(torch, name)(x) for name in named.split()),
            *(getattr(F, name)(x) for name in activations.split()),
            *(getattr(torch, name)(p) for name in ["sqrt", "rsqrt", "log", "log2", "log10", "log1p"]),
            *(x + y, x - 2, 2 - x, x * n, x / y, x // y, x % y, x.fmod(y), p**y, x**2, 2**x, p**-0.5),
            *(x.add(y, alpha=2), x.sub(y, alpha=0.5), torch.zeros_like(x).add(y, alpha=3), x.atan2(y)),
            *(x.div(y, rounding_mode="floor"), (i - 2).div(2, rounding_mode="trunc"), (i - 2) // 2, -i % 3),
            *(
                x.maximum(y),
                torch.min(x, y),
                x.clamp(-1, 1),
                x.clamp(min=y),
                x.clamp_max(0),
                i.clamp(max=n - 2),
            ),
            *(x == y, i != 1, x < y, i <= 1.5, i > x, i >= n - 3, m & (y > 0), m | (i == 0), m ^ (y > 0), ~m),
            *(
                i & 1,
                i | 4,
                i ^ i.flip(1),
                ~i,
                i << 1,
                i >> 1,
                x.logical_and(i),
                i.logical_or(m),
                m + m,
                m * m,
            ),
            *(torch.where(m, x, y), torch.where(m, 1, 0), torch.where(~m, x, 0.0), torch.where(m, 0.5, i)),
            *(x.masked_fill(m, -torch.inf), i.masked_fill(m, n), x.masked_fill(m, y[0, 0]), x.lerp(y, 0.25)),
            *(x.addcmul(y, y, value=2), x.addcdiv(x, y), F.gelu(x, approximate="tanh"), F.elu(x, 0.5)),
            *(F.leaky_relu(x, 0.2), F.softplus(x, 2, 3), F.threshold(x, 1, -5), F.dropout(x, training=False)),
        )


class Promotion(Rows):
    def forward(self, x, y, i):
        x, zero_d, n = x[..., 0], y[0, 0, 0].double(), x.shape[1]
        half, brain, byte, m = x.half(), x.bfloat16(), i.to(torch.uint8), i > 1
        return (
            *(
                i + 0.5,
                i / 2,
                i * x,
                i.int() + 1,
                i.int() + i,
                i.int() + i[0, 0],
                byte + i.to(torch.int8),
                byte - 1,
            ),
            *(
                m + 1,
                m * 0.5,
                m + byte,
                x * zero_d,
                x * zero_d.expand(1),
                i * zero_d,
                i * 1.0,
                x + 0,
                half * 1e-3,
            ),
            *(
                half + brain,
                half * i,
                half + x,
                brain * 2.5,
                brain + zero_d,
                brain > 1,
                i.sin(),
                m.exp(),
                i**2,
                i**0.5,
            ),
            *(
                torch.where(m, half, x),
                torch.where(torch.ones_like(m), half, x),
                i.clamp(0.5, 2),
                m.sum(),
                byte.sum(1),
            ),
            *(i.int().cumsum(1), x.sum(dtype=torch.float64), torch.cat([i, half], 1), torch.stack([m, byte])),
            *(
                x.to(torch.int32),
                x.bool(),
                i.type_as(x),
                half.softmax(1, dtype=torch.float32),
                x.double().float(),
            ),
            *(
                half.clone().add_(x),
                i * (n / 2),
                x / n,
                x * n**-0.5,
                torch.cat([x.new_empty(0), x[None]], -2),
            ),
        )


class Layout(Rows):
    sizes = ((2, 7), (1, 6))

    def forward(self, x, y, i):
        b, n, _ = x.shape
        return (
            *(x.view(b, -1), x.reshape(-1, 2, 2), x.view(b * n, 4), x.flatten(1), x.unflatten(2, (2, -1))),
            *(
                x.view_as(y),
                i[:, None].squeeze(1),
                i[..., None].squeeze((1, 2)),
                x.permute(2, 0, 1),
                i.t(),
                x.mT,
            ),
            *(x.transpose(0, 1).transpose(1, 2), x.movedim(0, 2), x.transpose(1, 2).contiguous(), x.detach()),
            *(i[:, None].expand(-1, 2, n), i[:, :1].expand_as(i), i.repeat(2, 1, 2), i.tile(2), i.flip(0, 1)),
            *(
                i.roll(1, 1),
                i.roll(-2),
                i.tril(),
                i.triu(1),
                i.tril(-1),
                i.unfold(1, 2, 1),
                x.diagonal(0, 1, 2),
            ),
            *(
                i[:, 1:],
                i[:, :-1],
                i[:, -2:],
                i[:, ::2],
                i[:, n // 3 :],
                i[:, 1:][:, 1:],
                i[:, -1],
                i[:, n - 2],
            ),
            *(i.narrow(1, 1, n - 2), *x.split(3, -1), *i.split([1, n - 1], 1), *x.chunk(2, 2), *x.unbind(2)),
            *(*x.tensor_split(3, 2), torch.cat([i, i[:, :1]], 1), torch.stack([i, i + 1], -1), i.diff(dim=1)),
            *(F.pad(i, (1, 2), value=7), F.pad(i, (-1, n)), F.pad(x, (2, 1), "reflect"), F.pad(i, (0, 0))),
            *(F.pad(x, (1, 1), "replicate"), F.pad(x, (1, 2), "circular"), i.repeat_interleave(2, 1)),
            *(
                i.slice_scatter(i[:, :2] * 2, 1, -2),
                i.select_scatter(i[:, 0], 1, 2),
                i.diff(prepend=i[:, :1]),
            ),
            *(torch.arange(n), torch.arange(2, n * 2, 3), torch.arange(n, 0, -1), torch.arange(0, n, 0.75)),
            *(
                torch.arange(n, dtype=torch.float32),
                torch.zeros(b, n),
                torch.full((n,), n),
                torch.full((2,), 1.5),
            ),
            *(
                i.new_ones(n // 2 + 1, 2),
                torch.ones_like(i, dtype=torch.bool),
                x.new_full((b,), 3),
                torch.eye(n),
            ),
            *(
                torch.linspace(0, 1, 5),
                torch.scalar_tensor(n),
                torch.tensor([1, 2]) * n,
                torch.ones(x.numel() // 8),
            ),
            *(torch.ones(torch.sym_max(n, 4)), torch.ones(torch.sym_int(n * 0.7)), n + 1),
        )


class Indexing(Rows):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(eighths(40, 2))

    def forward(self, x, y, i):
        b, n, _ = x.shape
        rows, steps, j, m = torch.arange(b)[:, None], torch.arange(n), i[..., None], i > 1
        reductions = [(kind, own) for kind in ("sum", "prod", "mean", "amax") for own in (True, False)]
        return (
            *(
                F.embedding(i, self.table),
                F.embedding(steps, self.table),
                x.index_select(2, i[0]),
                x.gather(2, j),
            ),
            *(x[rows, steps, i], x[:, steps, i[0]], x[rows, :, i[:, :1]], x[..., -i[0]], x[m], x[:, m[0]]),
            *(x.scatter(2, j, y), x.scatter(2, j, 9.0), x.scatter_add(2, j, y), F.one_hot(i, 4), m.nonzero()),
            *(x[:1, :2].scatter_reduce(2, j[:1, :2], y, kind, include_self=own) for kind, own in reductions),
            *(x.index_put((rows, steps, i), y[..., 0]), x.index_put((m,), y[0, 0]), i.masked_select(m)),
            *(
                self.table[:4, 0].index_put((i,), y[..., 0], accumulate=True),
                x.index_add(2, i[0, :2], y[..., :2]),
            ),
            *(x.index_copy(1, steps[:2], y[:, 1:3]), i.masked_scatter(m, i.flip(1)), i + i[0, 0].item()),
            *(x.sum(), x.sum(1), x.mean((0, 2), keepdim=True), x.prod(2), x.amax(1), x.amin((1, 2)), x.max()),
            *(*x.max(2), *x.min(1, keepdim=True), x.argmax(), x.argmin(1), m.any(1), m.all(), x.logsumexp(2)),
            *(
                x.var(1),
                x.std(2, correction=0),
                *torch.var_mean(x, 1),
                x.norm(dim=2),
                x.norm(1, 1),
                i.cumsum(1),
            ),
            *(
                x[..., 0].cumprod(1),
                *(x[..., 0] + steps / 64).topk(2),
                *i.sort(dim=1, descending=True, stable=True),
            ),
        )


class Layers(Rows):
    def __init__(self):
        super().__init__()
        self.w, self.v = nn.Parameter(eighths(3, 4)), nn.Parameter(eighths(4))

    def forward(self, x, y, i):
        w, v, attend = self.w, self.v.detach(), F.scaled_dot_product_attention
        q, k = (each.unflatten(2, (2, 2)).transpose(1, 2) for each in (x, y))
        return (
            *(
                F.linear(x, w),
                F.linear(x, w, v[:3]),
                x @ v,
                x @ y.mT,
                x[0].mm(w.t()),
                x.mT.bmm(y),
                v.dot(v),
                v.outer(i[0]),
            ),
            *(torch.addmm(v[:3], x[0], w.t(), beta=2, alpha=0.5), torch.baddbmm(v, x.mT, y), F.glu(x)),
            *(torch.einsum("bnd,bmd->bnm", x, y), x.softmax(1), x.log_softmax(-1), F.normalize(x, dim=2)),
            *(
                F.layer_norm(x, (4,), v, -v),
                F.layer_norm(x, (4,), None, v),
                F.layer_norm(x, x.shape[1:]),
                F.rms_norm(x, (4,)),
            ),
            *(
                F.rms_norm(x, (4,), v, 0.1),
                F.group_norm(x.mT, 2, v, -v),
                F.group_norm(x.mT, 1),
                F.prelu(x.mT, v),
            ),
            *(
                F.batch_norm(x.mT, v, v.abs(), v, -v),
                F.batch_norm(x.mT, v, v.abs()),
                F.instance_norm(x.mT, weight=v),
            ),
            *(
                F.batch_norm(x.mT, None, None, training=True),
                attend(q, k, k),
                attend(x, y[:, 1:], y[:, 1:], is_causal=True),
            ),
            *(attend(q, k, k, (i > 1)[:, None, None], scale=0.3), attend(q, k, k, x[0, :, :1] * y[0, :, 0])),
            attend(q, k[:, :1], k[:, 1:], enable_gqa=True),
        )


class Writes(Rows):
    def forward(self, x, y, i):
        sliced, indexed, turned, scaled = torch.zeros_like(i), x[..., 0].clone(), i.clone(), x * 2
        earlier = sliced[:, 1:]
        sliced[:, : i.shape[1] - 1] = i[:, 1:]
        sliced[0, 2] += 5
        indexed[i > 1] = 0.5
        indexed[:, -1].fill_(3)
        turned.t()[0].zero_()
        turned.view(-1)[1::2].mul_(2)
        scaled.permute(2, 0, 1)[1].add_(i).relu_()
        with torch.no_grad():
            scaled.clamp_(max=2)
            quiet = scaled.sum(2)
        with torch.autocast("cpu", enabled=False):
            plain = x @ y.mT
        with torch.autocast("cpu", torch.bfloat16):
            narrow = x @ y.mT
        by_data = torch.cond(i.sum() > 9, lambda a, b: a + b, lambda a, b: a * b.sum(), (x, y))
        by_size = torch.cond(x.shape[1] > 3, lambda a: a.cos(), lambda a: a.sin(), (x,))
        return sliced, earlier + 1, indexed, turned, scaled, quiet, plain, narrow, by_data, by_size, quiet


class Extras(Rows):
    def forward(self, x, y, i):
        row, table, z = x[:, :, 0], y[0, :3], torch.view_as_complex(x.unflatten(2, (2, 2)))
        spectrum, words, starts = torch.fft.rfft(row), i[0, :3] % 3, torch.tensor([0, 2, 2])
        frames = torch.stft(x.flatten(1), 4, 3, window=torch.hann_window(4), return_complex=True)
        turned = z * torch.polar(y[..., :2].abs(), y[..., 2:])
        start = torch.zeros((), dtype=torch.int64), row.clone()
        _, looped = torch.while_loop(lambda n, a: n < i[0, 0], lambda n, a: (n + 1, a + i), start)
        return (
            *map(torch.view_as_real, (spectrum, turned, torch.fft.ifft(z, norm="ortho"))),
            *(torch.fft.irfft(spectrum, 6), frames.abs(), z.imag, x.view(torch.int32) >> 20, looped),
            *(torch.cdist(x, y), torch.cdist(x, table, 1), torch.pdist(table), torch.isin(i, starts)),
            *(*torch.meshgrid(i[0], starts, indexing="xy"), *torch.broadcast_tensors(i, x[:, :1, 0])),
            *(F.embedding_bag(words, table, starts, mode=mode) for mode in ("sum", "mean", "max")),
            *(torch.bucketize(row, starts.float()), torch._weight_norm(table, x[0, :3, :1], 0)),
        )


class Encoder(nn.Module):
    """Its output layer is tied to its embedding, and two of its buffers are parts of one storage."""

    sizes = ((2, 5), (1, 1), (3, 16))

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(6, 8), nn.Embedding(16, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True)
        self.out = nn.Linear(8, 6, bias=False)
        self.out.weight = self.words.weight
        self.register_buffer("both", eighths(8, 2))
        self.register_buffer("gain", self.both[:, 1])

    def inputs(self, batch, length):
        return torch.randint(6, (batch, length)), torch.arange(length) > torch.randint(length, (batch, 1))

    def dynamic(self):
        return [{0: Dim("batch", min=1), 1: Dim("length", min=1, max=16)}] * 2

    def forward(self, tokens, padding):
        x = self.words(tokens) * self.gain + self.both[:, 0] + self.places(torch.arange(tokens.shape[1]))
        return self.out(self.layer(x, src_key_padding_mask=padding))


class Recurrence(nn.Module):
    """torch fixes the number of steps when it exports these layers, so only the batch is dynamic."""

    sizes = ((2,), (1,), (3,))

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True, proj_size=2)
        self.gru, self.rnn = nn.GRU(4, 3, bidirectional=True), nn.RNN(4, 3, 2, "relu", bias=False)
        self.plain = nn.RNN(4, 2, batch_first=True)
        self.cells = nn.ModuleList([nn.LSTMCell(4, 3), nn.GRUCell(4, 3), nn.RNNCell(4, 3, False, "relu")])

    def inputs(self, batch):
        return (eighths(batch, 2, 4),)

    def dynamic(self):
        return [{0: Dim.DYNAMIC}]

    def forward(self, x):
        steps, first, state = x.transpose(0, 1), x[:, 0], x[:, 1, :3]
        layers = self.lstm(x), self.gru(steps, torch.stack([state, -state])), self.rnn(steps), self.plain(x)
        return (
            *layers,
            self.cells[0](first, (state, -state)),
            *(cell(first, state) for cell in self.cells[1:]),
        )


class Experts(Rows):
    """What a mixture of experts is exported as, and the way back from a spectrogram."""

    def forward(self, x, y, i):
        experts, order = i.flatten().sort(stable=True)
        ends = torch.histc(experts.float(), 4, 0, 3).cumsum(0, dtype=torch.int32)
        weights = y[0, :2].flatten().expand(4, 8, 8).tril().bfloat16()
        tokens = torch.cat([x, y], 2).flatten(0, 1)[order].bfloat16()
        spectra, window = torch.complex(x, y)[:, :2].transpose(1, 2), torch.hamming_window(5)
        return (
            *(torch._grouped_mm(tokens, weights, ends), torch.histc(x, 3), torch.greater(x, y), i.less(2)),
            torch.istft(spectra, 6, 2, 5, window),
            torch.istft(spectra, 6, 3, normalized=True, center=False, length=8),
            torch.view_as_real(torch.istft(spectra, 4, 1, onesided=False, return_complex=True)),
            *(place.sum() for place in torch.where(i > 1)),
            torch.bincount(i[0], minlength=4).max(),
        )


PROGRAMS = (Elementwise, Promotion, Layout, Indexing, Layers, Writes, Extras, Encoder, Recurrence, Experts)
