"""Modules as people write them, and the inputs that each takes."""

import dataclasses
import itertools
import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


@dataclasses.dataclass
class Input:
    """`kind` is numbers, image (stored with channels last), set, flagged set, one-hot or ids."""

    shape: tuple
    kind: str = "numbers"

    def columns(self, start):
        columns = start + np.arange(math.prod(self.shape))
        if self.kind == "image":
            return columns.reshape(*self.shape[1:], self.shape[0]).transpose(2, 0, 1)
        return columns.reshape(self.shape)

    def draw(self, rng, count):
        x = rng.normal(size=(count, *self.shape))
        if self.kind == "flagged set":
            x[..., -1] = 1
        if self.kind.endswith("set"):
            sizes = rng.integers(1, self.shape[0] + 1, count)
            x[np.arange(self.shape[0]) >= sizes[:, None]] = 0
        if self.kind == "one-hot":
            x = x == x.max(-1, keepdims=True)
        if self.kind == "ids":
            x = rng.integers(0, 7, x.shape)
        return x.reshape(count, -1).astype(np.float32)


MODULES = {}


def takes(*shape, kind="numbers", **inputs):
    """Register what makes a module. With `inputs`, the module takes a dict."""

    def register(make):
        MODULES[make.__name__] = make, inputs or Input(shape, kind)
        return make

    return register


def mlp(*widths, activation=nn.ReLU):
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(x for pair in pairs for x in (nn.Linear(*pair), activation())))[:-1]


@takes(11)
class ResidualMLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(11, 32), nn.Sequential(nn.RMSNorm(32), nn.Linear(32, 5))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(32), mlp(32, 48, 32, activation=a), nn.Dropout(0.2))
            for a in (nn.ReLU, nn.GELU, nn.SiLU)
        )

    def forward(self, x):
        h = self.first(x)
        for block in self.blocks:
            h = h + block(h)
        return self.last(h)


@takes(3, 12, 10, kind="image")
class ResidualCNN(nn.Module):
    def __init__(self):
        super().__init__()

        def conv(inputs, outputs, size=3, stride=1):
            layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
            return nn.Sequential(layer, nn.BatchNorm2d(outputs))

        self.stem = nn.Sequential(conv(3, 8), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
        self.a, self.b, self.skip = conv(8, 16, stride=2), conv(16, 16), conv(8, 16, 1, 2)
        self.head = nn.Linear(16 * 3 * 3, 4)

    def forward(self, x):
        x = self.stem(x)
        out = self.b(F.relu(self.a(x)))
        out += self.skip(x)
        return self.head(F.relu(out).view(x.size(0), -1))


@takes(6, 5, kind="set")
class EntityTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cls = nn.Linear(5, 16), nn.Parameter(torch.randn(1, 1, 16))
        layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(16, 4)

    def forward(self, x):
        batch = x.shape[0]
        padding = torch.cat([x.new_zeros(batch, 1, dtype=torch.bool), x.abs().sum(-1) == 0], 1)
        tokens = torch.cat([self.cls.expand(batch, -1, -1), self.embed(x)], dim=1)
        return self.head(self.encoder(tokens, src_key_padding_mask=padding)[:, 0])


@takes(prices=Input((24, 4)), position=Input((3,)))
class PriceConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv1d(4, 8, 5, padding=2), nn.ELU(), nn.AvgPool1d(2))
        self.causal, self.norm = nn.Conv1d(8, 8, 3, dilation=2), nn.BatchNorm1d(8)
        self.head = mlp(19, 16, 3, activation=nn.Tanh)

    def forward(self, obs):
        h = self.first(obs["prices"].permute(0, 2, 1))
        h = F.leaky_relu(self.norm(self.causal(F.pad(h, (4, 0)))))
        pooled = F.adaptive_max_pool1d(h, 1).squeeze(-1)
        return self.head(torch.cat([h[:, :, -1], pooled, obs["position"]], dim=1))


@takes(jobs=Input((7, 5), "flagged set"), state=Input((3,)))
class Pointer(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.context = mlp(4, 16, 16), nn.Linear(19, 16)
        self.glimpse, self.key = nn.MultiheadAttention(16, 2), nn.Linear(16, 16, bias=False)

    def forward(self, obs):
        present = obs["jobs"][..., -1] > 0
        h = self.encode(obs["jobs"][..., :-1])
        mean = (h * present.unsqueeze(-1)).sum(1) / present.sum(1, keepdim=True).clamp(min=1)
        query = self.context(torch.cat([mean, obs["state"]], -1))[None]
        memory = h.transpose(0, 1)
        query, _ = self.glimpse(query, memory, memory, key_padding_mask=~present)
        scores = torch.einsum("bd,bnd->bn", query[0], self.key(h)) / math.sqrt(16)
        return (10 * scores.tanh()).masked_fill(~present, -10)


@takes(cell=Input((9,), "one-hot"), items=Input((4,), "ids"))
class Embeddings(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells, self.items = nn.Embedding(9, 6), nn.Embedding(7, 6, padding_idx=0)
        self.places, self.mix = nn.Embedding(4, 6), nn.Linear(12, 6)

    def forward(self, obs):
        items = self.items(obs["items"].long()) + self.places(torch.arange(4))
        h = self.mix(torch.cat((self.cells(obs["cell"].argmax(-1)), items.tanh().mean(1)), -1))
        return h @ self.cells.weight.T


@takes(8, 6, kind="flagged set")
class DeepSets(nn.Module):
    def __init__(self):
        super().__init__()
        self.phi, self.rho = mlp(6, 32, 16), mlp(32, 16, 4)

    def forward(self, x):
        h, mask = self.phi(x), x[..., -1:]
        largest = h.masked_fill(mask == 0, float("-inf")).amax(dim=1)
        return self.rho(torch.cat([(h * mask).sum(1), largest], dim=-1))


@takes(5, 3)
class CausalAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.out = nn.Linear(3, 12), nn.Linear(12, 36), nn.Linear(12, 4)
        self.register_buffer("places", torch.sin(torch.arange(96.0)).view(1, 8, 12))
        self.register_buffer("allowed", torch.tril(torch.ones(8, 8)))

    def forward(self, x):
        b, n, _ = x.size()
        h = self.embed(x) + self.places[:, :n]
        q, k, v = (y.view(b, n, 3, 4).transpose(1, 2) for y in self.qkv(h).chunk(3, dim=-1))
        scores = (q @ k.transpose(-2, -1)) * k.size(-1) ** -0.5
        v = scores.masked_fill(self.allowed[:n, :n] == 0, -math.inf).softmax(-1) @ v
        v = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(v.transpose(1, 2).contiguous().view(b, n, 12)[:, -1])


@takes(4, 9, 9)
class MobileBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(4, 8, (3, 1), padding="same"), nn.GroupNorm(2, 8), nn.Hardswish()),
            *(nn.Conv2d(8, 8, 3, (2, 1), 1, groups=8), nn.InstanceNorm2d(8, affine=True)),
            nn.AvgPool2d(2, ceil_mode=True),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Sigmoid())
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.LazyLinear(4))

    def forward(self, x):
        h = self.body(x)
        return self.head(h * self.gate(h))


@takes(4, 6)
class SharedAndFrozen(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(6, 8).requires_grad_(False)
        self.shared = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Mish())
        self.again, self.unused, self.projection = self.shared, nn.Linear(2, 2), torch.randn(8, 3)

    def forward(self, x):
        a, b, *_ = self.frozen(x).unbind(1)
        h = torch.stack([self.shared(a), self.again(b), a.detach() * b], dim=1)
        return F.normalize(h, dim=-1).max(dim=1).values @ self.projection
