"""Studies and benchmarks, which run isp through its public API and its commands."""
