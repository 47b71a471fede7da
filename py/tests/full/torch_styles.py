"""More modules, each crowded with less common ways to write a network."""

import math

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import nn
from torch.nn import functional as F
from torch_modules import Input, mlp, takes


@takes(3, 4)
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.g = nn.GRU(4, 16, 1, batch_first=True, bidirectional=True)
        self.layer = nn.LSTM(32, 8, batch_first=True)

    def forward(self, x):
        self.g.flatten_parameters()
        o, h = self.g(x)
        o, (_, c) = self.layer(o)
        return torch.cat([o[:, -1], h[-1], c.squeeze(0)], 1)


@takes(3, 16, 16, kind="image")
class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.p = nn.Conv2d(3, 16, 4, 4)
        self.cls = nn.Parameter(torch.zeros(1, 1, 16))
        self.pos = nn.Parameter(torch.randn(1, 17, 16))
        self.qkv = nn.Linear(16, 48)
        self.n = nn.LayerNorm(16)
        self.t = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", norm_first=True)

    def forward(self, x):
        B = x.shape[0]
        x = self.p(x).flatten(2).transpose(1, 2)
        x = torch.cat((self.cls.repeat(B, 1, 1), x), 1)
        x += self.pos
        q, k, v = self.qkv(self.n(x)).reshape(B, 17, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        x = x + F.scaled_dot_product_attention(q, k, v, dropout_p=0.0).transpose(1, 2).reshape(
            B, 17, 16
        )
        return self.t(x.permute(1, 0, 2)).mean(0)


@takes(6, 4, kind="set")
class MessagePassing(nn.Module):
    def __init__(self):
        super().__init__()
        self.e = mlp(9, 16, 8)
        self.u = nn.GRUCell(8, 4)
        self.a = nn.PReLU()

    def forward(self, x):
        B, N, D = x.shape
        m = (x != 0).any(-1).float()
        d = torch.cdist(x[..., :2].detach(), x[..., :2].detach())
        e = self.e(
            torch.cat(
                [
                    x.unsqueeze(2).expand(B, N, N, D),
                    x.unsqueeze(1).repeat(1, N, 1, 1),
                    d[..., None],
                ],
                -1,
            )
        )
        adj = m[:, :, None] * m[:, None, :] * (1 - torch.eye(N, device=x.device))
        h = self.u((e * adj.unsqueeze(-1)).sum(2).reshape(B * N, -1), x.reshape(B * N, D)).view(
            B, N, D
        )
        return self.a(torch.bmm(m.unsqueeze(1), h).squeeze(1))


@takes(6, 4, kind="set")
class PickBest(nn.Module):
    def __init__(self):
        super().__init__()
        self.e = nn.Linear(4, 8)
        self.score = nn.Linear(8, 1)

    def forward(self, x):
        h = self.e(x)
        sc = self.score(h).squeeze(-1)
        sc[x.abs().sum(-1) == 0] = -1e9
        i = sc.argmax(1)
        a = h[torch.arange(x.size(0)), i]
        b = h.gather(1, i.view(-1, 1, 1).expand(-1, 1, 8)).squeeze(1)
        last = h[torch.arange(x.shape[0]), (x.abs().sum(-1) > 0).sum(1) - 1]
        return torch.cat(
            [
                a,
                b,
                last,
                F.one_hot(i, 6).float(),
                torch.zeros_like(sc).scatter_(1, i[:, None], 1.0),
                torch.logsumexp(sc, 1, True),
                torch.log_softmax(sc, -1).exp(),
            ],
            1,
        )


@takes(5)
class FourierFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("B", torch.randn(5, 24) * 0.3)
        self.layer = nn.utils.parametrizations.weight_norm(nn.Linear(48, 8))
        self.m = nn.utils.weight_norm(nn.Linear(8, 8))
        self.b = nn.Bilinear(8, 5, 4)
        self.t = nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        p = 2 * np.pi * x @ self.B
        f = torch.stack([p.sin(), p.cos()], -1).flatten(1)
        sym = torch.sign(x) * torch.log1p(torch.abs(x))
        return self.b(self.m(F.softplus(self.layer(f))), sym) / self.t.exp()


@takes(6)
class Activations(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 6)
        self.a = nn.ModuleList(
            [
                nn.SELU(),
                nn.CELU(0.5),
                nn.ReLU6(),
                nn.Hardsigmoid(),
                nn.Hardtanh(),
                nn.GELU("tanh"),
                nn.LogSigmoid(),
                nn.Softsign(),
                nn.Tanhshrink(),
                nn.Softshrink(),
                nn.Hardshrink(),
                nn.Threshold(0.1, 2),
                nn.GLU(),
                nn.Softmin(-1),
                nn.ELU(0.3),
                nn.PReLU(6),
                nn.Softplus(2),
                nn.AlphaDropout(),
            ]
        )

    def forward(self, x):
        h = self.layer(x) * 3
        return torch.hstack(
            [a(h) for a in self.a]
            + [
                h.std(1, keepdim=True),
                h.var(1, unbiased=False)[:, None],
                h.norm(dim=1, keepdim=True),
                h.min(1)[0][:, None],
                h.cumsum(1),
                h.round(),
                h % 2,
                2 ** h.tanh(),
                torch.lerp(h, x, 0.3),
                torch.maximum(h, x),
                h.clip(-1, 1),
                h.roll(1, 1),
                h.flip(1),
                h[:, [4, 0, 2]],
                h.diff(dim=1),
                torch.nan_to_num(h),
                h.prod(1, True) / 100,
                h.topk(3).values,
            ]
        )


@takes(4, 2, 10, 10)
class Frames(nn.Module):
    def __init__(self):
        super().__init__()
        self.c = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular"),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"),
            nn.Dropout2d(),
            nn.ZeroPad2d(1),
            nn.Conv2d(4, 4, 4, padding="same"),
            nn.Upsample(scale_factor=2),
            nn.PixelUnshuffle(2),
            nn.AdaptiveAvgPool2d(3),
            nn.Flatten(),
        )
        self.layer = nn.Linear(16 * 9 * 4, 5)
        self.d = nn.Conv3d(4, 2, 2)

    def forward(self, x):
        b, t = x.shape[:2]
        return torch.cat(
            [
                self.layer(self.c(x.view(b * t, *x.shape[2:])).view(b, -1)),
                self.d(x).mean((2, 3, 4)),
            ],
            1,
        )


@takes(2, 8, 8, kind="image")
class SpatialSoftmax(nn.Module):
    def __init__(self):
        super().__init__()
        self.c = nn.Conv2d(4, 6, 3)
        self.f = nn.Linear(2, 12)
        self.ln = nn.LayerNorm([6, 6, 6])

    def forward(self, x):
        x /= 2
        yy, xx = torch.meshgrid(torch.linspace(-1, 1, 8), torch.linspace(-1, 1, 8), indexing="ij")
        h = self.ln(self.c(torch.cat([x, torch.stack([yy, xx]).expand(x.size(0), -1, -1, -1)], 1)))
        g, b = self.f(x.mean([2, 3])).chunk(2, 1)
        h = h * g[..., None, None] + b[..., None, None]
        w = F.softmax(h.reshape(-1, 36), dim=-1)
        return torch.cat(
            [
                (w * xx[1:-1, 1:-1].reshape(-1)).sum(1, keepdim=True).view(-1, 6),
                F.avg_pool2d(h, h.size(-1)).flatten(1),
            ],
            1,
        )


@takes(6)
class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(3, 6, 5))
        self.b = nn.Parameter(torch.randn(3, 1, 5))
        self.g = nn.Linear(6, 3)
        self.h = nn.Linear(6, 30)

    def forward(self, x):
        a = torch.baddbmm(self.b, x.unsqueeze(0).expand(3, -1, -1), self.w)
        b = torch.einsum("bi,eio->beo", x, self.w)
        out = torch.zeros(x.size(0), 10)
        out[:, :5] = (a.transpose(0, 1) * self.g(x).softmax(-1).unsqueeze(-1)).sum(1)
        out[:, 5:] += b.mean(1)
        return torch.cat(
            [
                out,
                torch.matmul(x[:, None], self.h(x).view(-1, 6, 5))[:, 0],
                (self.w[0].T @ x.T).T,
                x @ self.w[1, :, 0].unsqueeze(1),
                (x @ self.w[2, :, 1])[:, None],
            ],
            1,
        )


@takes(6, 4, kind="set")
class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.e = nn.Linear(4, 8)
        self.q = nn.Embedding(2, 8)
        self.d = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)
        self.t = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
        self.register_buffer("m", nn.Transformer.generate_square_subsequent_mask(6))
        self.a = nn.MultiheadAttention(8, 2, kdim=4, vdim=4, batch_first=True, add_bias_kv=True)

    def forward(self, x):
        pad = (x == 0).all(-1)
        h = self.t(self.e(x), mask=self.m, src_key_padding_mask=pad)
        q = self.q.weight.unsqueeze(0).repeat(x.size(0), 1, 1)
        o, w = self.a(q, x, x, key_padding_mask=pad)
        return torch.cat(
            [self.d(q, h, memory_key_padding_mask=pad).flatten(1), o.flatten(1), w.flatten(1)], 1
        )


@takes(5, 3)
class RotaryAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.e = nn.Linear(3, 16)
        self.kv = nn.Linear(16, 8)
        self.rel = nn.Embedding(9, 4)
        self.mix = nn.Linear(5, 5)

    def forward(self, x):
        h = self.e(x)
        B, T, _ = h.shape
        pe = torch.zeros(T, 16)
        pos = torch.arange(T).unsqueeze(1).float()
        div = torch.exp(torch.arange(0, 16, 2) * -(math.log(1e4) / 16))
        pe[:, 0::2] = torch.sin(pos * div)
        pe[:, 1::2] = torch.cos(pos * div)
        h = h + pe
        q = h.view(B, T, 4, 4).transpose(1, 2)
        k = self.kv(h).view(B, T, 2, 4).transpose(1, 2)
        q = q * pe[:, :4] + torch.stack((-q[..., 1::2], q[..., ::2]), -1).flatten(-2) * pe[:, 4:8]
        bias = self.rel(torch.arange(T)[:, None] - torch.arange(T) + 4).permute(2, 0, 1)
        y = (
            F.scaled_dot_product_attention(q, k, k, attn_mask=bias, enable_gqa=True)
            .transpose(1, 2)
            .flatten(2)
        )
        y = y + self.mix(y.mT).mT
        z = y @ y.mT
        i, j = torch.triu_indices(T, T, 1)
        with torch.no_grad():
            t = y.mean(1)
        t = t + y.data.sum(1)
        return (
            torch.cat(
                [
                    z[:, i, j],
                    torch.tril(z).sum(1),
                    z.diagonal(dim1=1, dim2=2),
                    t,
                    y.unfold(1, 3, 2).amax(-1).flatten(1),
                ],
                1,
            )
            / 10
        )


@takes(f=Input((6,)), n=Input((6,)), a=Input((3,), "one-hot"), r=Input((1,)))
class Losses(nn.Module):
    def __init__(self):
        super().__init__()
        self.p = mlp(6, 8, 6)
        self.i = nn.Linear(12, 3)

    def forward(self, o):
        a, b = self.p(torch.cat([o["f"], o["n"]], 0)).chunk(2, 0)
        logits = self.i(torch.cat([a, b], 1))
        return (
            F.cross_entropy(logits, o["a"].argmax(1), reduction="none")
            + F.mse_loss(a, b.detach(), reduction="none").mean(-1)
            - F.cosine_similarity(a, b)
            + F.smooth_l1_loss(logits[:, 0], o["r"][:, 0], reduction="none")
            + F.binary_cross_entropy_with_logits(logits, o["a"].detach(), reduction="none").sum(1)
            + F.huber_loss(a, b, reduction="none").sum(1)
            + F.cross_entropy(logits, o["a"].detach(), reduction="none")
        )


@takes(6)
class Distributions(nn.Module):
    def __init__(self):
        super().__init__()
        self.p = nn.Linear(6, 6)

    def forward(self, x):
        h = self.p(x)
        return (
            -torch.distributions.Normal(h, h.exp()).log_prob(x).sum(1)
            + torch.distributions.Categorical(logits=h).entropy()
        )


@takes(img=Input((3, 40, 40), "image"), v=Input((3,)))
def Combined():
    return CombinedExtractor(
        spaces.Dict(img=spaces.Box(0, 255, (3, 40, 40), np.uint8), v=spaces.Box(-1, 1, (3,))), 16
    )


@takes(6)
class Length(nn.Module):
    def __init__(self):
        super().__init__()
        self.p = nn.Linear(6, 6)

    def forward(self, x):
        return self.p(x).reshape(len(x), 2, 3).sum(1)


@takes(8)
def Upsampling():
    return nn.Sequential(
        nn.Unflatten(1, (2, 2, 2)),
        nn.ConvTranspose2d(2, 3, 3, 2, 1, 1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
    )
