import pytest
import torch

from benchmarks.plain import Plain, dialogues_of, pad
from hcan.data.splits import Sizes
from hcan.model.loss import batch_loss
from hcan.model.network import HCAN
from tests.helpers import batch_of, make_split, tiny_config

RENAMED = {
    "backbone.": "",
    "lstm.0.": "lstm.",
    "attention.w_qkv.": "attention.in_proj_",
    "attention.out.": "attention.out_proj.",
}


@pytest.mark.parametrize("site", ["attribution", "input"])
def test_the_baseline_computes_the_products_loss(site):
    config = tiny_config({"model.dropout": 0, "loss.noise_site": site, "loss.beta": 0.5})
    ours, baseline = HCAN(Sizes(5, 3), config).double(), Plain(5, 3, config.model).double()
    weights = ours.state_dict()
    for old, new in RENAMED.items():
        weights = {name.replace(old, new): value for name, value in weights.items()}
    weights["gaussian"] = torch.stack([weights.pop("eae.mu"), weights.pop("eae.log_sigma")])
    baseline.load_state_dict(weights)

    split = make_split([[0, 1, 0], [4], [0, 1, 1, 2, 0, 1]])
    loss = baseline.loss(pad(dialogues_of(split, torch.float64), "cpu"), config.loss)
    assert loss.item() == pytest.approx(batch_loss(ours, batch_of(split), config.loss).total.item(), rel=1e-10)
