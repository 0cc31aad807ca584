import json

import numpy as np
import pytest

import isp
from isp.scenes import Disks


def test_the_papers_ring():
    geometry = isp.Geometry.paper()
    assert geometry.data_shape == (36, 36)
    assert geometry.sources[9] == pytest.approx([0, 0.75])
    assert geometry.axis[[0, -1]] == pytest.approx(np.array([-1, 1]) * 0.42 * 63 / 128)


def test_json_round_trip():
    mask = np.random.default_rng(0).random((2, 2, 5)) < 0.7
    geometry = isp.Geometry(
        [1, 2], 1, 9, None, isp.ring(5, 2), "richmond", mask, [0, 30], 20 + 5j, 3j
    )
    again = isp.Geometry(**json.loads(json.dumps(geometry.to_dict())))
    assert again == geometry and hash(again) == hash(geometry)
    assert np.array_equal(again.per_frequency[1].mask, mask[1])


def test_differences_are_named_and_rounding_is_none():
    paper = isp.Geometry.paper()
    assert not paper.differences(paper.replace(sources=paper.sources.astype(np.float32)))
    found = paper.differences(paper.replace(pixels=32, receivers=isp.ring(36, 0.8)))
    assert found == ["pixels (64 against 32)", "receivers (other values)"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sources": [[1, 1], [0.2, -0.2]]}, r"sources\[1\].*inside the domain"),
        ({"receivers": np.ones((2, 5))}, r"\(count, 2\)"),
        ({"receivers": [[np.nan, 1]]}, "NaN"),
        ({"wavelength": -1}, "wavelength must be positive"),
        ({"size": "big"}, "size"),
        ({"pixels": 6.5}, "whole number"),
        ({"pixels": 10**6}, "at most 2,048"),
        ({"kernel": "exact"}, "corrected, richmond"),
        ({"mask": np.ones((3, 3))}, r"\(36, 36\)"),
        ({"mask": np.zeros((36, 36))}, "no measured pair"),
        ({"background": 20 - 5j}, "imaginary"),
        ({"plane_waves": [0]}, "either"),
        ({"polarisation": "TEM"}, "TM, TE"),
        ({"polarisation": "TE", "kernel": "richmond"}, "TM alone"),
        ({"phaseless": "yes"}, "phaseless"),
    ],
)
def test_bad_input(changes, cause):
    with pytest.raises(ValueError, match=cause):
        isp.Geometry.paper(**changes)


def test_json_round_trip_of_medium_region_polarisation_and_detector():
    plain = isp.Geometry([0.3, 0.2], 0.1, 9, isp.ring(4, 0.1), isp.ring(8, 0.1))
    changes = {
        "background": isp.Debye(4, 20, 1e-10, 0.1),
        "region": {"radius": 0.03, "centre": (0.01, 0)},
        "polarisation": "te",
        "phaseless": True,
    }
    for some in [changes, *({name: value} for name, value in changes.items())]:
        geometry = plain.replace(**some)
        again = isp.Geometry(**json.loads(json.dumps(geometry.to_dict())))
        assert again == geometry != plain and not again.differences(geometry)
        assert all(name in str(plain.differences(again)) for name in some)


def test_stored_sets_keep_their_keys(tmp_path):
    """The values are those of the first release."""
    antennas = {"sources": [[2.0, 0.0]], "receivers": [[0.0, 2.0], [-2.0, 0.0]]}
    geometry = isp.Geometry([1, 2], 1, 8, **antennas, mask=[[1, 0]], background=2 + 0.5j)
    assert geometry.to_dict() == antennas | {
        "wavelength": [1.0, 2.0],
        "size": 1.0,
        "pixels": 8,
        "kernel": "corrected",
        "mask": [[[1, 0]], [[1, 0]]],
        "plane_waves": None,
        "background": "(2+0.5j)",
        "amplitude": "(1+0j)",
    }
    geometry = isp.Geometry(1, 1, 8, **antennas)
    scenes = isp.SceneSet(tmp_path, "disks", geometry, Disks(eps_r=[1.2, 2]), "test", count=2)
    assert scenes.key == "9faa66535543a409"


def test_without_phase_self_terms_are_masked_for_any_antennas():
    geometry = isp.Geometry.paper(phaseless=True)
    assert np.array_equal(geometry.mask, ~np.eye(36, dtype=bool))
    fewer = geometry.replace(sources=geometry.sources[::2], wavelength=[0.1, 0.2])
    assert np.array_equal(fewer.mask[1], geometry.mask[::2])
    assert np.array_equal(geometry.replace(phaseless=False).mask, geometry.mask)
