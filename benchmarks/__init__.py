"""serried's benchmark: `python -m benchmarks`. docs/performance.md gives the method."""
