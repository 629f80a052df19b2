import pytest

from hcan.errors import UserError
from hcan.presets import resolve_config
from tuning.space import SHIPPED, Choice, Range, load_space, space_file

SEARCHED = {
    *(f"model.{key}" for key in ("lstm_layers", "ece_heads", "ia_heads", "width", "dropout", "gaussian")),
    *(f"loss.{key}" for key in ("alpha", "beta", "epsilon", "noise_site")),
    "train.lr",
}


def load(path, kind=None, fixed=None):
    return load_space(path, resolve_config(None, official=kind, default_encoder=None, overrides=fixed), fixed or {})


def written(tmp_path, text):
    (tmp_path / "space.yaml").write_text(text)
    return tmp_path / "space.yaml"


@pytest.mark.parametrize("kind", ["meld", "emorynlp", "iemocap", "demo", None])
def test_each_shipped_space_covers_the_keys_and_starts_from_the_paper_made_small(kind):
    space = load(space_file(None, kind), kind)
    assert space.dimensions.keys() >= SEARCHED
    small = {"model.width": 64, "train.lr": 1e-3}
    paper = resolve_config("paper", official=kind, default_encoder=None, overrides=small)
    assert space.first_trial().items() <= paper.flat().items()


def test_values_take_the_type_of_their_key(tmp_path):
    text = (
        "model: {lstm_layers: {low: 1.0, high: 3}}\nloss.alpha: {low: 0, high: 1}\ntrain.lr: {choice: [1e-3, 0.001, 1]}"
    )
    layers, alpha, lr = (
        load(written(tmp_path, text)).dimensions[key] for key in ("model.lstm_layers", "loss.alpha", "train.lr")
    )
    assert (type(layers.low), type(alpha.low)) == (int, float)
    assert (layers, lr) == (Range(low=1, high=3), Choice(choice=[0.001, 1.0]))


def test_a_fixed_key_leaves_the_search_with_those_that_it_makes_idle():
    space = load(SHIPPED / "meld.yaml", fixed={"model.width": 32, "loss.beta": 0, "train.epochs": 2})
    assert SEARCHED - space.dimensions.keys() == {"model.width", "loss.beta", "loss.epsilon", "loss.noise_site"}
    assert (space.base.model.width, space.base.train.epochs) == (32, 2)


def test_heads_and_widths_need_only_fit_each_other(tmp_path):
    space = load(
        written(tmp_path, "model.width: {choice: [6, 9]}\nmodel.ece_heads: {choice: [3, 6]}\nmodel.ia_heads: 3")
    )
    assert len([space.config(point) for point in space.grid()]) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loss.alpah: {low: 0, high: 1}", "unknown key loss.alpah. Did you mean loss.alpha?"),
        ("model.ece_heads: {choice: [2, 3]}", "model.ece_heads = 3 does not divide"),
        ("model.width: {choice: [64, 40]}\nmodel.ia_heads: {choice: [4, 64]}", "model.ia_heads = 64 does not divide"),
        ("model.width: {low: 32, high: 64}", "does not divide 2 × model.width = 66"),
        ("loss.alpha: {low: 0, high: 1, log: true}", "loss.alpha is a log range from 0. Raise low above 0"),
        ("loss.alpha: {low: 1, high: 0.1}", "loss.alpha needs low below high"),
        ("loss.alpha: {low: 0, high: .inf}", "loss.alpha needs low below high"),
        ("loss.alpha: {low: 0, hihg: 1}", "is not understood"),
        ("loss.alpha: [0, 1]", "{choice: [a, b]}"),
        ("loss.alpha: {choice: []}", "nothing to choose from"),
        ("model.dropout: {low: 0, high: 1.5}", "model.dropout = 1.5"),
        ("model.lstm_layers: {low: 1, high: 2.5}", "model.lstm_layers = 2.5"),
        ("model.gaussian: {choice: [history, gauss]}", "'history', 'scores' or 'none'"),
        ("model.gaussian: {low: 0, high: 1}", "is not a number"),
        ("encoder.lr: {low: 1e-5, high: 1e-4}", "holds for a whole study"),
    ],
)
def test_a_bad_space_is_refused_with_file_key_and_fix(tmp_path, text, message):
    with pytest.raises(UserError, match=r"space\.yaml: ") as refusal:
        load(written(tmp_path, text))
    assert message in str(refusal.value)
