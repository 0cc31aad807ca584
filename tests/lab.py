"""A small tank with a network analyser, whose scans come from the exact series, not from a grid."""

import numpy as np
from scipy.special import hankel1

import isp

LIGHT = 299_792_458.0
PORTS, LIQUID = 8, 10 + 2j
YAML = f"""
antennas: {{count: {PORTS}, radius: 90 mm}}
size: 100 mm
pixels: 16
background: 10+2j
"""


def tank(gigahertz=(1.0, 1.5), ports=PORTS, **changes):
    antennas = isp.ring(ports, 0.09)
    wavelengths = LIGHT / 1e9 / np.array(gigahertz)
    return isp.Geometry(wavelengths, 0.1, 16, antennas, antennas, background=LIQUID, **changes)


def direct(geometry):
    """(i/4) H0(k r) as (F, S, R), and 0 at the self terms."""
    r = np.linalg.norm(geometry.sources[:, None] - geometry.receivers, axis=2)
    k = 2 * np.pi * np.sqrt(geometry.backgrounds) / geometry.wavelengths
    return np.where(r > 0, 0.25j * hankel1(0, k[:, None, None] * np.where(r > 0, r, 1)), 0)


def gains(geometry, seed=0):
    """(F, S, R): each antenna sends and receives with gains of its own, of any phase."""
    rng, (count, sources, receivers) = np.random.default_rng(seed), geometry.data_shape
    sending, receiving = (
        rng.uniform(0.5, 2, shape) * np.exp(2j * np.pi * rng.random(shape))
        for shape in ((count, sources, 1), (count, 1, receivers))
    )
    return sending * receiving


def noisy(field, share, seed=0):
    """With an error of that share of each value."""
    real, imag = np.random.default_rng(seed).normal(size=(2, *field.shape))
    return field * (1 + share * (real + 1j * imag) / 2**0.5)


def recorded(geometry, scattered=0):
    """What the analyser sees, with reflections that mean nothing on the diagonal."""
    return gains(geometry) * (direct(geometry) + scattered) + 0.3 * geometry.self_terms


def touchstone(path, geometry, field):
    """Write (F, sending port, receiving port) as an analyser does, under exp(+jwt)."""
    s = field.conj() if field.shape[1] == 2 else field.conj().transpose(0, 2, 1)
    values = np.ascontiguousarray(s).reshape(len(s), -1).view(float)
    path.parent.mkdir(exist_ok=True)
    table = np.column_stack([geometry.frequencies, values])
    np.savetxt(path, table, "%.12g", header="Hz S RI R 50")


def error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
