"""The solvers' accuracy on public benchmarks and on simulated scenes: `make accuracy`."""
