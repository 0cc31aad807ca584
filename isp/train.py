"""Simulate what is missing, train a network and test it: `python -m isp.train loss=current`."""

from isp.cli import main

if __name__ == "__main__":
    main("train")
