import json

import numpy as np
import pytest

import isp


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
    ],
)
def test_bad_input(changes, cause):
    with pytest.raises(ValueError, match=cause):
        isp.Geometry.paper(**changes)
