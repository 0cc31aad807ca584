"""Score a solver on simulated scenes: `python -m isp.evaluate checkpoint=FILE data=polygons`."""

from isp.cli import main

if __name__ == "__main__":
    main("evaluate")
