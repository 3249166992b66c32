import pytest
import torch

from ray_amcl.config.run import TrainConfig
from ray_amcl.training.hardware import Hardware


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("millions", "asked", "used"), [(1, None, 1), (9, None, 3), (135, None, 4), (1, 4, 4)]
)
def test_a_small_model_takes_few_threads_and_gives_them_back(four_threads, millions, asked, used):
    model = torch.nn.Linear(1000, 1000 * millions, device="meta")
    with Hardware.of(TrainConfig(device="cpu", threads=asked)).suited_to(model).computing():
        assert torch.get_num_threads() == used
    assert torch.get_num_threads() == 4
