"""A small network of spiking neurons that learns by spike timing, checked against NumPy.

Row i holds the synapses that leave neuron i. Few neurons fire in a step, and only their rows are
visited: each passes its spike on, and learns from the targets that fired shortly before or long
ago. The weights are integers, so the order in which spikes arrive changes nothing. Runs on a GPU if
there is one.
"""

import sys

import numpy as np
import torch

import serried as sr

NEURONS, STEPS, THRESHOLD, MOST_WEIGHT = 4000, 200, 1000, 40

FIRE = sr.Update(
    """
    potential += drive + arrived - potential / 16;
    arrived = 0;
    spike = potential >= threshold;
    if (spike) potential = 0;
    age = spike ? 0 : age + 1;
    """,
    reads=["drive"],
    writes=["potential", "arrived", "spike", "age"],
    params={"threshold": "int32"},
)
PROPAGATE = sr.Update(
    """
    atomic_add(arrived, target, w);
    w = ages[target] < 10 ? max(w - 2, 0) : min(w + 1, most);
    """,
    reads=["target"],
    writes=["w"],
    params={"most": "int32"},
    arrays=["ages"],
    mutable_arrays=["arrived"],
)


def simulate(connected: np.ndarray, weights: np.ndarray, drives: np.ndarray) -> np.ndarray:
    """Gives the synapses' last weights. No step waits for the device."""
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def placed(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=device)

    w = sr.Ragged.from_lengths(placed(weights[connected]), connected.sum(1))
    targets = w.with_values(placed(connected.nonzero()[1].astype(np.int32)))
    potential, arrived, age, drive = placed(np.zeros((4, NEURONS), np.int32))
    spike = placed(np.zeros(NEURONS, bool))
    fire = FIRE.bind(
        drive=drive, potential=potential, arrived=arrived, spike=spike, age=age, threshold=THRESHOLD
    )
    propagate = PROPAGATE.bind(
        w=sr.only(w, spike), target=targets, most=MOST_WEIGHT, ages=age, arrived=arrived
    )
    for now in placed(drives):
        drive.copy_(now)
        fire()
        propagate()
    learned: np.ndarray = w.values.cpu().numpy()
    return learned


def simulate_in_numpy(
    connected: np.ndarray, weights: np.ndarray, drives: np.ndarray
) -> tuple[np.ndarray, int]:
    """Also gives the number of spikes."""
    w, spikes = weights * connected, 0
    potential, arrived, age = np.zeros((3, NEURONS), np.int64)
    for drive in drives:
        potential += drive + arrived - potential // 16
        spike = potential >= THRESHOLD
        potential[spike] = 0
        age = np.where(spike, 0, age + 1)
        arrived = w[spike].sum(0)
        learned = np.where(age < 10, w[spike] - 2, w[spike] + 1).clip(0, MOST_WEIGHT)
        w[spike] = learned * connected[spike]
        spikes += int(spike.sum())
    return w[connected], spikes


def main() -> None:
    rng = np.random.default_rng(0)
    # A few neurons reach most others, and many reach hardly any.
    connected = rng.random((NEURONS, NEURONS), np.float32) < rng.random((NEURONS, 1)) ** 12
    weights = rng.integers(0, MOST_WEIGHT // 8, connected.shape, np.int32)
    drives = rng.integers(0, 98, (STEPS, NEURONS), np.int32)
    w = simulate(connected, weights, drives)
    expected, spikes = simulate_in_numpy(connected, weights, drives)
    changed = (w != weights[connected]).sum()
    print(f"{spikes / STEPS:.1f} of {NEURONS} neurons fire in a step")
    print(f"{changed} of {len(w)} synapses have changed after {STEPS} steps")
    if changed == 0 or not np.array_equal(w, expected):
        sys.exit("serried and NumPy disagree")
    print("serried and NumPy agree")


if __name__ == "__main__":
    main()
