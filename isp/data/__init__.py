"""Files: shards of simulated scenes, checkpoints, results, and users' own data."""
