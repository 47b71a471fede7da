"""Features extractors that both gymbridge and Stable-Baselines3 take as they are."""

from typing import Any

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class DeepSets(BaseFeaturesExtractor):  # type: ignore[misc,unused-ignore]
    """The mean and the maximum of an MLP's results for the rows that are not padding."""

    def __init__(self, observation_space: Any, width: int = 64) -> None:
        super().__init__(observation_space, 2 * width)
        inputs = observation_space.shape[1]
        self.phi = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        present = rows.abs().sum(-1, keepdim=True) > 0
        h = self.phi(rows) * present
        return torch.cat([h.sum(1) / present.sum(1).clamp(min=1), h.amax(1)], dim=1)


class Transformer(BaseFeaturesExtractor):  # type: ignore[misc,unused-ignore]
    """The mean of two encoder layers' results for the rows that are not padding."""

    def __init__(self, observation_space: Any, width: int = 32) -> None:
        super().__init__(observation_space, width)
        self.embed = nn.Linear(observation_space.shape[1], width)
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        present = rows.abs().sum(-1, keepdim=True) > 0
        h = self.encoder(self.embed(rows), src_key_padding_mask=~present[..., 0])
        return (h * present).sum(1) / present.sum(1).clamp(min=1)


class ResidualMLP(BaseFeaturesExtractor):  # type: ignore[misc,unused-ignore]
    """Two residual blocks with layer norm."""

    def __init__(self, observation_space: Any, width: int = 128) -> None:
        super().__init__(observation_space, width)
        self.enter, self.norm = nn.Linear(observation_space.shape[0], width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
            )
            for _ in range(2)
        )

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        h = self.enter(observation)
        for block in self.blocks:
            h = h + block(h)
        features: torch.Tensor = self.norm(h)
        return features
