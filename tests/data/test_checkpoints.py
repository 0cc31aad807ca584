import os
import pickle

import pytest
import torch

from isp.data.checkpoints import load_network, save_network
from isp.models import Network
from tests.forked import RIG

INPUT = {"_target_": "isp.models.BackPropagation"}
MODEL = {"_target_": "isp.models.UNet", "widths": [4, 8]}
FIELD = torch.randn(2, 4, 8, dtype=torch.complex64, generator=torch.manual_seed(0)) / 1000


@pytest.fixture
def path(tmp_path):
    save_network(Network(RIG, INPUT, MODEL), tmp_path / "model.ckpt")
    return tmp_path / "model.ckpt"


@pytest.mark.parametrize(("name", "tolerance"), [("a.ckpt", 0), ("a.safetensors", 1e-3)])
def test_a_network_comes_back(tmp_path, name, tolerance):
    network = Network(RIG, INPUT, MODEL).eval()
    network.training_record = {"loss": "field", "train_snr": [3, 33]}
    save_network(network, tmp_path / name)
    state = torch.get_rng_state()
    loaded = load_network(tmp_path / name)
    assert torch.equal(state, torch.get_rng_state())
    assert (loaded.geometry, loaded.training_record) == (RIG, network.training_record)
    torch.testing.assert_close(loaded(FIELD), network(FIELD), rtol=0, atol=tolerance)


def test_the_training_record_is_optional(path):
    torch.save({k: v for k, v in torch.load(path).items() if k != "trained"}, path)
    assert load_network(path).training_record == {}


def test_a_strangers_checkpoint_runs_no_code(path, tmp_path):
    proof, checkpoint = tmp_path / "ran", torch.load(path)

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(proof),)

    torch.save(checkpoint | {"trained": Trap()}, path)
    with pytest.raises(ValueError, match="holds more than weights"):
        load_network(path)
    path.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="damaged"):
        load_network(path)
    for part in ("input", "model"):
        torch.save(checkpoint | {part: {"_target_": "os.mkdir", "path": str(proof)}}, path)
        with pytest.raises(ValueError, match=r"would run os\.mkdir"):
            load_network(path)
    assert not proof.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade isp"),
        ({"format_version": torch.ones(2)}, "isp did not write it"),
        ({"model": MODEL | {"widths": [4096] * 8, "depth": 16}}, "damaged"),
        ({"state_dict": {"network.a": torch.zeros(1).expand(10**13)}}, "GB of memory"),
        ({"geometry": None}, "damaged"),
    ],
)
def test_a_checkpoint_that_does_not_add_up_is_refused(path, change, message):
    torch.save(torch.load(path) | change, path)
    with pytest.raises(ValueError, match=message):
        load_network(path)


def test_damage_anywhere_is_noticed_or_harmless(path):
    whole, expected = path.read_bytes(), load_network(path).state_dict()
    for start in range(0, len(whole), 499):
        path.write_bytes(whole[:start])
        with pytest.raises(ValueError, match="damaged"):
            load_network(path)
        path.write_bytes(whole[:start] + bytes([whole[start] ^ 0x10]) + whole[start + 1 :])
        try:
            weights = load_network(path).state_dict()
        except ValueError as error:
            assert str(path) in str(error)
        else:
            torch.testing.assert_close(weights, expected, rtol=0, atol=0)
