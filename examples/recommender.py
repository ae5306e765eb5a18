"""Learns a user's next item from the bag of those they have picked, with sparse gradients.

The optimizer is Adagrad with one sum of squares for each row, and visits only the rows that a batch
has touched. The same model on PyTorch's `embedding_bag` must give the same losses.
"""

import argparse
import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import serried as sr

TASTES, WIDTH, USERS, CANDIDATES = 16, 32, 512, 8
RATE, EPSILON = 0.05, 1e-8

Score = Callable[[Tensor, sr.Ragged, Tensor], Tensor]
"""From the table, each user's history and candidates, to the candidates' scores."""
Step = Callable[[Tensor, Tensor, Tensor, Tensor], None]
"""Takes the table, its rows' sums of squares, distinct rows, and their gradients."""

MEAN_SQUARE = sr.Update("mean = g * g / size(1);", reads="g", reduces={"mean": "sum"})
ACCUMULATE = sr.Update("squares += mean;", reads="mean", writes="squares")
DESCEND = sr.Update(
    "w -= rate * g / (sqrt(squares) + eps);",
    reads=["g", "squares"],
    writes="w",
    params=["rate", "eps"],
)


def draw_batch(items: int, device: str) -> tuple[sr.Ragged, Tensor]:
    """A user picks only items of one taste. The first candidate has it, and the others may not."""
    tastes = torch.randint(TASTES, (USERS,))
    lengths = (4 * torch.rand(USERS) ** -0.7).long().clamp(max=500) - 4  # some have no history

    def picked(own: Tensor) -> Tensor:
        return torch.randint(items // TASTES, own.shape) * TASTES + own

    candidates = torch.randint(items, (USERS, CANDIDATES))
    candidates[:, 0] = picked(tastes)
    history = picked(tastes.repeat_interleave(lengths))
    return sr.Ragged.from_lengths(history.to(device), lengths), candidates.to(device)


def score_with_serried(table: Tensor, history: sr.Ragged, candidates: Tensor) -> Tensor:
    users = sr.mean(sr.Lookup(table, history, sparse_grad=True), empty=0)
    scores: Tensor = sr.dot(sr.Lookup(table, candidates, sparse_grad=True), users).values
    return scores.view(candidates.shape)


def score_with_pytorch(table: Tensor, history: sr.Ragged, candidates: Tensor) -> Tensor:
    users = functional.embedding_bag(history.values, table, history.offsets[:-1], sparse=True)
    return (functional.embedding(candidates, table, sparse=True) * users[:, None]).sum(-1)


def step_with_serried(table: Tensor, squares: Tensor, rows: Tensor, g: Tensor) -> None:
    mean, own_squares = g.new_empty(len(rows)), sr.only(squares, rows)
    MEAN_SQUARE(g=g, mean=sr.per_row(mean))
    ACCUMULATE(squares=own_squares, mean=mean)
    DESCEND(w=sr.only(table, rows), g=g, squares=sr.per_row(own_squares), rate=RATE, eps=EPSILON)


def step_with_pytorch(table: Tensor, squares: Tensor, rows: Tensor, g: Tensor) -> None:
    squares[rows] += g.square().mean(1)
    table[rows] -= RATE * g / (squares[rows, None].sqrt() + EPSILON)


def train(items: int, steps: int, score: Score, step: Step, device: str) -> Tensor:
    torch.manual_seed(0)
    table = (torch.randn(items, WIDTH) / WIDTH).to(device).requires_grad_()
    squares, losses = table.new_zeros(items), []
    for _ in range(steps):
        loss = -score(table, *draw_batch(items, device)).log_softmax(1)[:, 0].mean()
        gradient = torch.autograd.grad(loss, table)[0].coalesce()
        step(table.detach(), squares, gradient.indices()[0], gradient.values())
        losses.append(loss.item())
    return torch.tensor(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    if options.items < TASTES or options.steps < 1:
        parser.error(f"it takes at least {TASTES} items and one step")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    losses = train(options.items, options.steps, score_with_serried, step_with_serried, device)
    expected = train(options.items, options.steps, score_with_pytorch, step_with_pytorch, device)
    print(f"the loss goes from {losses[0]:.4f} to {losses[-1]:.4f}")
    if not torch.allclose(losses, expected, rtol=1e-3, atol=0):
        sys.exit(f"serried and PyTorch disagree by up to {(losses - expected).abs().max():.3g}")
    print("serried and PyTorch agree")


if __name__ == "__main__":
    main()
