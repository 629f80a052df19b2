import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from hcan import AttributionHead, cognitive_loss
from hcan.data.splits import Sizes
from hcan.model.loss import batch_loss
from hcan.model.network import HCAN
from tests.helpers import batch_of, code_blocks, make_split, tiny_config

DIALOGUES = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=4)
WEIGHTS = {"alpha": 0.7, "beta": 0.4, "epsilon": 0.6}


@given(DIALOGUES, st.sampled_from(["right", "left", "lengths", "flat"]), st.sampled_from(["attribution", "input"]))
def test_in_any_layout_the_head_and_the_loss_are_those_of_the_model(speakers, form, site):
    changes = {f"loss.{name}": value for name, value in WEIGHTS.items()} | {"loss.noise_site": site}
    config, split = tiny_config({"model.ece": False, "model.dropout": 0} | changes), make_split(speakers)
    split.labels[1::3] = -1
    model, head = HCAN(Sizes(5, 3), config).double(), AttributionHead(8, 3, heads=2).double()
    with torch.no_grad():
        model.w_o.weight += 0.3 * torch.randn(3, 3)
    head.load_state_dict({name: it for name, it in model.state_dict().items() if not name.startswith("backbone")})

    def shaped(values, padding):
        parts, side = torch.tensor(values).split(split.lengths.tolist()), "left" if form == "left" else "right"
        return torch.cat(parts) if form == "flat" else pad_sequence(parts, True, padding, side)

    mask, features = shaped(np.ones(len(split.labels), bool), 0), shaped(split.features, 9).requires_grad_()
    where = {"mask": mask} if form in ("right", "left") else {"lengths": split.lengths}

    def logits_from(inputs):
        return head(model.backbone.project(inputs), shaped(split.speakers - 7, 0), **where)

    logits, batch = logits_from(features), batch_of(split)
    labels = shaped(np.where(split.labels < 0, -100, split.labels), 0)  # padding has a real label
    found = cognitive_loss(
        head, logits, labels, noise_at=(features, logits_from) if site == "input" else None, **WEIGHTS
    )
    expected = batch_loss(model, batch, config.loss)
    assert_close(logits.final[mask][batch.source_rows], model(batch).final)
    assert not logits.final[~mask].any()
    assert_close(found, expected)
    found.total.backward(inputs=list(head.parameters()))
    expected.total.backward()
    assert_close(
        {name: it.grad for name, it in head.named_parameters()},
        {name: model.get_parameter(name).grad for name, _ in head.named_parameters()},
    )


def test_the_documented_loop_learns():
    torch.manual_seed(0)
    exec("\n".join(code_blocks("docs/library.md", "python")), names := {})
    assert (names["predicted"] == names["labels"][names["mask"]]).float().mean() > 0.8
    assert names["loss"].adversarial > 2 * names["loss"].cross


def test_an_empty_dialogue_no_label_no_gradient_and_autocast():
    head, g, speakers = AttributionHead(6, 3, heads=5), torch.randn(3, 4, 6), torch.zeros(3, 4, dtype=torch.long)
    logits = head(g, speakers, lengths=[4, 0, 2])
    assert cognitive_loss(head, logits, speakers - 1).total == 0
    with torch.no_grad():
        scored = cognitive_loss(head, head(g, speakers, lengths=[4, 0, 2]), speakers)
    assert scored.adversarial == 0 < scored.cross
    with torch.autocast("cpu"):
        mixed = head(g, speakers, lengths=[4, 0, 2])
        assert cognitive_loss(head, mixed, speakers).total.item() == pytest.approx(
            cognitive_loss(head, logits, speakers).total.item(), rel=0.01
        )
    assert torch.equal(mixed.final, logits.final)


@pytest.mark.parametrize(
    ("speakers", "where", "message"),
    [
        ((2, 4, 9), {"lengths": [4, 2]}, "speakers is"),
        ((2, 4), {"mask": torch.ones(4, 2)}, "mask is"),
        ((2, 4), {}, "either mask or lengths"),
        ((2, 4), {"lengths": [5, 2]}, "do not fit"),
        ((2, 4), {"lengths": [4]}, "do not fit"),
        ((2, 4), {"mask": torch.zeros(2, 4)}, "no real turn"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(speakers, where, message):
    with pytest.raises(ValueError, match=message):
        AttributionHead(6, 3)(torch.zeros(2, 4, 6), torch.zeros(speakers), **where)


def test_the_package_imports_torch_only_when_asked():
    script = "import hcan, sys; assert 'torch' not in sys.modules; hcan.AttributionHead; assert 'torch' in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
