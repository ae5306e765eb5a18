"""A decode step: each request attends to its 2048 best-scoring tokens, and samples the next one.

Requests come and go, and grow by a token each step. On a GPU the step is captured in a CUDA graph
once, and replayed as their lengths and options change.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from readers import read_trace

import serried as sr

K = 2048
REQUESTS = 64
STEPS = 20
LONGEST = 1 << 20
VOCABULARY = 32_000
CHOICES: dict[str, list[float]] = {
    "temperature": [0, 0.7, 1],
    "top_k": [0, 20, 50],
    "top_p": [0.9, 0.95, 1],
}


def read_lengths(path: Path) -> list[int]:
    """The ContextTokens column of a CSV file, as in Azure's LLM inference traces."""
    lengths, totals = read_trace(path, "ContextTokens", LONGEST)
    for number in totals:
        print(f"line {number} sums up others, and is left out")
    print(f"the trace has {len(lengths)} requests, of up to {max(lengths)} tokens")
    return lengths


def captured(step: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def check_tokens(drawn: sr.Sampled, logits: torch.Tensor, options: dict[str, torch.Tensor]) -> None:
    """Each request must get the same token alone, and on the CPU."""
    for request, row in enumerate(logits.cpu()):
        own: dict[str, Any] = {name: each[request].item() for name, each in options.items()}
        if int(sr.sample(row, **own).tokens) != int(drawn.tokens[request]):
            sys.exit("a token depends on its batch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, help="a CSV file with ContextTokens")
    path = parser.parse_args().trace
    torch.manual_seed(0)
    try:
        trace = torch.tensor(read_lengths(path)) if path else torch.randint(14_000, (1000,))
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")

    device = "cuda" if torch.cuda.is_available() else "cpu"
    scores = torch.empty(REQUESTS, int(trace.max()) + STEPS, device=device)
    lengths = torch.zeros(REQUESTS, dtype=torch.int32, device=device)
    requests = sr.Padded(scores, lengths)
    best = sr.topk(requests, K, index_dtype="int32")

    logits = torch.zeros(REQUESTS, VOCABULARY, device=device)
    choices = {name: torch.tensor(each, device=device) for name, each in CHOICES.items()}
    options: dict[str, Any] = {name: each[:1].repeat(REQUESTS) for name, each in choices.items()}
    # A request's length counts its draws, and so they do not depend on when it joined the batch.
    options |= {"seed": torch.arange(REQUESTS, device=device), "counter": lengths}
    drawn = sr.sample(logits, **options)

    def decode() -> None:
        sr.topk(requests, K, out=best)
        sr.sample(logits, **options, out=drawn)

    step = captured(decode) if device == "cuda" else decode
    cut = 0
    for number in range(STEPS):
        lengths.copy_(trace[torch.randint(len(trace), (REQUESTS,))] + number)
        scores.normal_()
        logits.normal_(std=3)
        for name, each in choices.items():
            options[name].copy_(each[torch.randint(len(each), (REQUESTS,))])
        step()
        check_tokens(drawn, logits, options)
        for chosen, own in zip(best.indices, requests, strict=True):
            cut += len(own) > K
            if not torch.equal(chosen.long(), own.argsort(descending=True, stable=True)[:K]):
                sys.exit("serried and PyTorch disagree")
    print(f"{STEPS} steps of {REQUESTS} requests on {device}; {cut} had over {K} tokens")
    print("each request drew the token that it draws alone")
    print("serried and PyTorch agree")


if __name__ == "__main__":
    main()
