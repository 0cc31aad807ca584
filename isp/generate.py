"""Simulate scene sets into shards: `python -m isp.generate data=polygons`."""

from isp.cli import main

if __name__ == "__main__":
    main("generate")
