"""PyTorch's own recurrent layers: oneDNN on a CPU, cuDNN on a GPU."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.shapes import Shape
from benchmarks.systems.peer import Batch, Peer

torch.set_flush_denormal(True)  # before any thread starts, as threads inherit it
torch.backends.cuda.matmul.allow_tf32 = True  # what JAX and TensorFlow do by default on a GPU

LAYERS = {"elman": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class Network(nn.Module):
    """Time is the first axis, which the recurrent kernels want."""

    def __init__(self, shape: Shape, encoder: nn.Module) -> None:
        super().__init__()
        self.shape, self.encoder = shape, encoder
        self.embedding = nn.Embedding(shape.vocabulary, shape.embedding)
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        dense = [part for sizes in pairwise(shape.head_sizes) for part in (nn.Linear(*sizes), nn.ReLU())]
        self.head = nn.Sequential(nn.Dropout(shape.dropout), *dense[:-1])

    def embed(self, ids: Tensor) -> Tensor:
        if self.training and self.shape.vector_dropout:
            distinct, places = ids.T.unique(return_inverse=True)
            x = functional.embedding(
                places, functional.dropout(self.embedding(distinct), self.shape.vector_dropout)
            )
        else:
            x = self.embedding(ids.T)
        for rate, shared in self.shape.input_dropouts if self.training else ():
            size = [1 if axis in shared else n for axis, n in zip((1, 0, 2), x.shape, strict=True)]
            # Thresholding uniform numbers is faster on a CPU than nn.Dropout's Bernoulli draws.
            x = x * torch.rand(size, device=x.device).ge_(rate).div_(1 - rate)
        return x

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        outputs, state = self.encoder(x)
        if self.shape.pooling == "last" and lengths is None:
            final = state[0] if isinstance(state, tuple) else state
            pooled = torch.cat([final[-2], final[-1]], 1) if self.shape.bidirectional else final[-1]
        elif self.shape.pooling == "last" and lengths is not None:
            pooled = outputs[lengths - 1, torch.arange(len(lengths), device=x.device)]
        else:
            padding = None if lengths is None else (torch.arange(len(x), device=x.device)[:, None] >= lengths)

            def filled(value: float) -> Tensor:
                return outputs if padding is None else outputs.masked_fill(padding[..., None], value)

            pooled = filled(-torch.inf).max(0).values
            if self.shape.pooling == "mean-max":
                mean = filled(0).sum(0) / (len(x) if lengths is None else lengths[:, None])
                pooled = torch.cat([mean, pooled], 1)
        return self.head(pooled)[:, 0].float()


class System(Peer):
    def __init__(self, shape: Shape, device: str, words: Sequence[str] = ()) -> None:
        super().__init__(shape, words)
        torch.manual_seed(0)
        self.device = "cuda" if device == "gpu" else "cpu"
        self.network = Network(shape, self.encoder()).to(self.device)
        self.weights = list(self.network.parameters())
        self.averages = [weight.detach().clone() for weight in self.weights if shape.averaging]
        if shape.optimizer == "adam":
            self.optimizer = torch.optim.Adam(self.weights, 1e-3, eps=1e-7, fused=True)
        else:
            self.optimizer = torch.optim.RMSprop(self.weights, 1e-3, alpha=0.9, eps=1e-7, foreach=True)

    def encoder(self) -> nn.Module:
        shape = self.shape
        return LAYERS[shape.cell](
            shape.embedding, shape.hidden, shape.layers, bidirectional=shape.bidirectional
        )

    def tensors(self, ids: np.ndarray, lengths: np.ndarray, labels: np.ndarray) -> list:
        arrays = ids, self.ragged(ids, lengths), labels.astype(np.float32)
        return [a if a is None else torch.from_numpy(a).to(self.device, non_blocking=True) for a in arrays]

    def logits(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        if self.shape.precision == "float32":
            return self.network(x, lengths)
        with torch.autocast(self.device, torch.bfloat16):
            return self.network(x.bfloat16(), lengths)

    def backward(self, x: Tensor, lengths: Tensor | None, labels: Tensor) -> Tensor:
        loss = functional.binary_cross_entropy_with_logits(self.logits(x, lengths), labels)
        loss.backward()
        return loss.detach()

    def train(self, batches: list[Batch]) -> float:
        self.network.train()
        for batch in batches:
            ids, lengths, labels = self.tensors(*batch)
            self.optimizer.zero_grad()
            embedded = self.network.embed(ids)
            if self.shape.adversarial:
                x = embedded.detach().requires_grad_()  # both passes reach the table in one scatter
                loss = self.backward(x, lengths, labels)
                shift = self.shape.adversarial * functional.normalize(x.grad, dim=(0, 2))
                self.backward(x + shift, lengths, labels)
                embedded.backward(x.grad)
            else:
                loss = self.backward(embedded, lengths, labels)
            if self.shape.clip:
                nn.utils.clip_grad_norm_(self.weights, self.shape.clip, foreach=True)
            self.optimizer.step()
            if self.shape.averaging:
                for average, weight in zip(self.averages, self.weights, strict=True):
                    average.lerp_(weight.detach(), 1 - self.shape.averaging)
        return loss.item()  # on a GPU the copy waits for all queued work

    @torch.inference_mode()
    def predict(self, batches: list[Batch]) -> np.ndarray:
        if self.network.training:
            self.network.eval()
        tensors = (self.tensors(*batch) for batch in batches)
        logits = [self.logits(self.network.embed(ids), lengths) for ids, lengths, _ in tensors]
        return torch.cat(logits).sigmoid().cpu().numpy()

    def device_memory(self) -> int:
        return torch.cuda.max_memory_allocated()
