"""Image a measurement: `python -m isp.invert input=FoamDielExtTM.exp`."""

from isp.cli import main

if __name__ == "__main__":
    main("invert")
