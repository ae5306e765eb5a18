"""Discounted returns, and generalised advantages (Schulman et al., 2016), of packed episodes.

Each is one call, however the episodes' lengths differ. Runs on a GPU if there is one.
"""

import sys

import torch

import serried as sr

LAMBDA = 0.95


def returns_and_advantages(
    rewards: sr.Ragged, estimates: torch.Tensor, discounts: torch.Tensor
) -> tuple[sr.Ragged, sr.Ragged]:
    """There is an estimate of the return for each step, and a discount for each episode."""
    returns = sr.cumsum(rewards, reverse=True, decay=sr.per_row(discounts))
    # With a decay of 0, this gives the next step's estimate, or 0 at the end.
    later = sr.cumsum(rewards.with_values(estimates), reverse=True, exclusive=True, decay=0)
    surprises = rewards.values + sr.expand(discounts, rewards).values * later.values - estimates
    decay = sr.per_row(LAMBDA * discounts)
    return returns, sr.cumsum(rewards.with_values(surprises), reverse=True, decay=decay)


def step_by_step(rewards: list[float], estimates: list[float], discount: float) -> torch.Tensor:
    total = advantage = later = 0.0
    found = []
    for reward, estimate in zip(reversed(rewards), reversed(estimates), strict=True):
        total = reward + discount * total
        advantage = reward + discount * later - estimate + LAMBDA * discount * advantage
        later = estimate
        found.append((total, advantage))
    return torch.tensor(found[::-1])


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    lengths = (2 ** (12 * torch.rand(200, device=device))).long()
    rewards, estimates = torch.randn(2, int(lengths.sum()), device=device)
    discounts = 0.9 + 0.099 * torch.rand(len(lengths), device=device)
    episodes = sr.Ragged.from_lengths(rewards, lengths)

    returns, advantages = returns_and_advantages(episodes, estimates, discounts)

    rows = episodes.tolist(), episodes.with_values(estimates).tolist(), discounts.tolist()
    expected = torch.cat([step_by_step(*episode) for episode in zip(*rows, strict=True)])
    found = torch.stack([returns.values, advantages.values], 1).cpu()
    if not torch.allclose(found, expected, atol=1e-3):
        sys.exit("serried and a plain loop differ")
    print(f"serried and a plain loop agree on {len(lengths)} episodes of {len(rewards)} steps")


if __name__ == "__main__":
    main()
