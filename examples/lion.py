"""The Lion optimizer (Chen et al., 2023) as one custom update, fitting a small network.

A step is one launch, however many tensors the model has. Runs on a GPU if there is one.
"""

import sys
from collections.abc import Iterable

import torch

import serried as sr

LION = sr.Update(
    """
    real blend = b1 * m + (1.0 - b1) * g;
    w -= lr * ((blend > 0) - (blend < 0) + decay * w);
    m = b2 * m + (1.0 - b2) * g;
    """,
    reads=["g"],
    writes=["w", "m"],
    params=["lr", "b1", "b2", "decay"],
)


class Lion:
    def __init__(self, weights: Iterable[torch.Tensor], decay: float = 0.1) -> None:
        self.weights = list(weights)
        self.job = LION.bind(
            w=self.weights,
            m=[torch.zeros_like(w) for w in self.weights],
            g=[torch.zeros_like(w) for w in self.weights],
            lr=0,
            b1=0.9,
            b2=0.99,
            decay=[decay if w.ndim > 1 else 0 for w in self.weights],  # none on the biases
        )

    def step(self, lr: float) -> None:
        with torch.no_grad():
            self.job(g=[w.grad for w in self.weights], lr=lr)  # a missing gradient skips its tensor


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = (torch.nn.Linear(1, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    model = torch.nn.Sequential(*layers).to(device)
    x = torch.linspace(-3, 3, 256, device=device)[:, None]
    optimizer, steps = Lion(model.parameters()), 500
    for step in range(steps + 1):
        loss = (model(x) - torch.sin(2 * x)).square().mean()
        model.zero_grad()
        loss.backward()
        optimizer.step(lr=0.01 * (1 - step / steps))
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss.item():.5f}")
    if not loss.item() < 0.01:
        sys.exit("the network did not learn")
    print(f"learned sin(2x) on {device}")


if __name__ == "__main__":
    main()
