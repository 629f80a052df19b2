import pytest
import torch
from torch.testing import assert_close

from hcan.data.splits import Sizes
from hcan.model.loss import batch_loss
from hcan.model.network import HCAN
from hcan.optimizer import Adam
from tests.helpers import batch_of, make_split, tiny_config


@pytest.mark.parametrize(("stock", "weight_decay"), [(torch.optim.Adam, 0), (torch.optim.AdamW, 0.1)])
def test_it_takes_the_steps_of_the_stock_optimizer(stock, weight_decay):
    config, batch = tiny_config({"model.dropout": 0}), batch_of(make_split([[0, 1, 0, 1, 1], [0, 1]]))
    ours, theirs = (HCAN(Sizes(5, 3), config).double() for _ in range(2))
    adam, reference = (
        Adam(ours.parameters(), 0.01, weight_decay),
        stock(theirs.parameters(), 0.01, weight_decay=weight_decay),
    )
    for _ in range(5):
        adam.minimise(batch_loss(ours, batch, config.loss).total)
        reference.zero_grad()
        batch_loss(theirs, batch, config.loss).total.backward()
        reference.step()
    assert_close(ours.state_dict(), theirs.state_dict())
