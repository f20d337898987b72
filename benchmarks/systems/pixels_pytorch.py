"""PyTorch's own recurrent layers in `benchmarks.pixels`."""

import time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.systems.pytorch import LAYERS


class System:
    def __init__(self, shape: Any, device: str) -> None:
        self.shape, self.device = shape, "cuda" if device == "gpu" else "cpu"
        self.start(channels=1, seed=0)

    def start(self, channels: int, seed: int) -> None:
        torch.manual_seed(seed)
        self.encoder = LAYERS[self.shape.cell](channels, self.shape.hidden).to(self.device)
        self.head = nn.Linear(self.shape.hidden, 10).to(self.device)
        self.weights = [*self.encoder.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.Adam(self.weights, self.shape.learning_rate, eps=1e-7, fused=True)

    def logits(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(x.to(self.device).transpose(0, 1).contiguous())[0][-1])

    def epoch(self, x: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        started, inputs, targets = time.perf_counter(), torch.from_numpy(x), torch.from_numpy(labels).long()
        for rows in torch.randperm(len(x)).split(self.shape.batch):
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.logits(inputs[rows]), targets[rows].to(self.device))
            loss.backward()
            nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
            self.optimizer.step()
        return {"loss": loss.item(), "seconds": time.perf_counter() - started}

    def fit_predict(
        self, x: np.ndarray, labels: np.ndarray, unseen: np.ndarray, epochs: int, seed: int
    ) -> list[int]:
        self.start(x.shape[2], seed)
        for _ in range(epochs):
            self.epoch(x, labels)
        with torch.inference_mode():
            return self.logits(torch.from_numpy(unseen)).argmax(1).tolist()
