import pytest
import torch

from hcan import linear as module


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@pytest.mark.parametrize("rows", [(32,), (45,), (3, 23)])
@pytest.mark.parametrize("has_bias", [True, False])
def test_onednn_gives_the_stock_output_and_gradients(monkeypatch, rows, has_bias):
    monkeypatch.setattr(module, "prefers_onednn", lambda: True)
    monkeypatch.setattr(module, "LEAST_MULTIPLICATIONS", 0)
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 260, has_bias)
    x, upstream = torch.randn(*rows, 256, requires_grad=True), torch.randn(*rows, 260)

    def output_and_gradients():
        output = layer(x)
        return output, *torch.autograd.grad(output, [x, *layer.parameters()], upstream)

    expected = output_and_gradients()
    module.adopt_linear(layer)
    with torch.profiler.profile() as profile:
        found = output_and_gradients()
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
