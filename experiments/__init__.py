"""Studies and benchmarks, which use only the public API and the commands."""
