"""A user's own backbone, without Ray."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import hcan
from hcan import plugins
from hcan.config import _settings_of
from hcan.data.dataset import Dataset
from hcan.data.splits import Sizes, Splits
from hcan.errors import UserError
from hcan.model.network import HCAN
from hcan.presets import resolve_config
from hcan.saved import write_model
from tests.helpers import LABELS, batch_of, code_blocks, feature_rows, make_split, run, train, write_feature_file

GRU, WITH_COLUMNS = code_blocks("docs/own-backbone.md", "python")
NET = """
import torch
class Net(torch.nn.Module):
    def __init__(self, feature_size{arguments}):
        super().__init__()
        self.linear = torch.nn.Linear(feature_size, 3)
        {setup}
    def forward(self, features, speakers, mask):
        self.seen = speakers, mask
        return {output}
"""


def net(arguments="", setup="", output="self.linear(features)"):
    return NET.format(arguments=arguments, setup=setup, output=output)


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Call it to forget all that was allowed and imported."""

    def forget():
        plugins._allowed.clear()
        plugins._imported.clear()
        _settings_of.cache_clear()
        for name, module in list(sys.modules.items()):
            if name == "mine" or str(tmp_path) in str(vars(module).get("__file__")):
                del sys.modules[name]

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield forget
    forget()


@pytest.fixture
def config_of(tmp_path, monkeypatch, new_process):
    def make(source, name="mine:Net", changes=None):
        new_process()
        (tmp_path / "mine.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        overrides = {"model.backbone": name, "train.epochs": 2} | (changes or {})
        return resolve_config(None, official=None, default_encoder=None, overrides=overrides)

    return make


def test_the_constructor_gives_the_settings_their_types_and_defaults(config_of):
    arguments = ", json=2, rate: float | None = 0, size: 'Unimported' = 3, "
    arguments += "kind: 'Literal[\"a\", \"b\"]' = 'a', shape=(1, 2), cell=None, **more"
    config = config_of("from typing import Literal" + net(arguments), "mine.Net", {"backbone.rate": 1})
    assert (config.model.backbone, config.backbone_settings) == (
        "mine:Net",
        {"json": 2, "rate": 1.0, "size": 3, "kind": "a"},
    )
    assert type(config).model_validate_json(config.model_dump_json()) == config
    for changes, message in [
        ({"backbone.json": 0.5}, "backbone.json = 0.5: it should be a valid integer"),
        ({"backbone.kind": "c"}, "'a' or 'b'"),
        ({"backbone.rat": 1}, "no setting backbone.rat. Its own are backbone.json"),
        ({"model.causal": True}, "model.causal cannot reach"),
    ]:
        with pytest.raises(UserError, match=message):
            config.updated(changes, "test")
    other = config.updated({"model.backbone": "dagerc"}, "test")
    assert (other.backbone_settings, other.model.backbone_code) == ({"layers": 2, "window": 1}, None)


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (net(), "nowhere:Net", "there is no module nowhere"),
        (net(), "mine.py:Net", "my_model.py is my_model:Net"),
        (net(), "../mine:Net", "use ece, dialoguernn, dagerc or"),
        (net(), "mine:Nett", "has no attribute 'Nett'"),
        ("def Net(): pass", "mine:Net", "not a subclass of torch.nn.Module"),
        ("\nimport absent", "mine:Net", "mine.py, line 2: ModuleNotFoundError"),
        ("class", "mine:Net", r"SyntaxError.*mine.py, line 1"),
        (net(", size"), "mine:Net", "give `size` a default"),
        (net(output="features @ features"), "mine:Net", "mine.py, line 10: RuntimeError"),
        (net(output="features, mask"), "mine:Net", "returned a tuple"),
        (net(output="features.transpose(0, 1)"), "mine:Net", r"returned \[3, 1, 5\] for 1 dialogues"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_mistake_is_named(config_of, source, name, message):
    with pytest.raises(UserError, match=message):
        HCAN(Sizes(5, 3), config_of(source, name))


def test_lazy_layers_caches_and_half_precision_work_and_a_cut_gradient_is_named(config_of):
    splits = Splits(LABELS, split := make_split([[0, 1, 0], [0, 1]]), split, split)
    train(
        config_of(net(setup="self.linear = torch.nn.LazyLinear(4)", output="self.linear(features).bfloat16()")), splits
    )
    assert not hasattr(HCAN(Sizes(5, 3), config_of(net())).backbone.module, "seen")
    with pytest.raises(UserError, match="No gradient reaches the input"):
        train(config_of(net(output="self.linear(features.detach())"), changes={"loss.noise_site": "input"}), splits)


def test_a_worker_takes_the_sent_source_over_its_own(config_of, new_process, tmp_path, monkeypatch):
    code, sent = config_of(net()).model.backbone_code, plugins.imported_sources()
    new_process()
    (tmp_path / "mine.py").write_text(net(output="features"))
    monkeypatch.setenv("HCAN_ALLOW", "mine:Net")
    plugins.receive(sent)
    assert plugins.plugin("mine:Net").code == code


def test_only_a_backbone_that_reads_its_padding_is_warned_of(config_of, capsys):
    HCAN(Sizes(5, 3), config_of(GRU, "mine:SpeakerGRU"))
    assert not capsys.readouterr().err
    HCAN(Sizes(5, 3), config_of(net(output="features - features.mean(1, keepdim=True)")))
    assert "depend on the batch" in capsys.readouterr().err


def test_speakers_are_numbered_within_each_dialogue_and_rows_return_to_their_places(config_of):
    model, split = HCAN(Sizes(5, 3), config_of(net(output="features"))), make_split([[7, 3], [5, 5, 9, 2, 9]])
    batch = batch_of(split, dtype=torch.float32)
    assert torch.equal(model.backbone(batch), batch.features)
    speakers, mask = model.backbone.module.seen
    assert (speakers.tolist(), mask.sum(1).tolist()) == ([[0, 0, 1, 2, 1], [0, 1, 0, 0, 0]], [5, 2])


def test_its_own_initial_weights_hold_and_frozen_ones_stay(config_of):
    config = config_of(net(setup="torch.nn.init.constant_(self.linear.bias, 7).requires_grad_(False)"))
    split = make_split([[0, 1, 0], [0, 1]])
    first, again, other = (
        train(config, Splits(LABELS, split, split, split), seed).outputs.weights for seed in (0, 0, 1)
    )
    assert first == again != other
    assert safetensors.torch.load(first)["backbone.module.linear.bias"].tolist() == [7, 7, 7]


def test_the_hash_covers_the_files_that_it_imports_and_no_others(config_of, tmp_path):
    (tmp_path / "parts").mkdir()
    files = {"parts/__init__.py": "from . import deep", "parts/deep.py": "size = 1", "late.py": "", "unrelated.py": ""}
    plugins.write_sources(files, tmp_path)
    source = "import parts, hcan" + net(setup="import late")
    before = config_of(source)
    assert set(plugins.plugin("mine:Net").sources) == {"mine.py", *files} - {"unrelated.py"}
    assert config_of(source.replace("\n", "\r\n")) == before
    (tmp_path / "parts/deep.py").write_text("size = 2")
    assert config_of(source).key != before.key


@pytest.fixture
def saved(config_of, tmp_path, new_process):
    """A model whose backbone reads two further columns, and its data."""
    rows = [
        row | {"intent": [LABELS.index(row["label"]) * 3.0, 1.0], "loudness": row["turn"]} for row in feature_rows()
    ]
    rows = [row | {"features": [index / 1e4] * 6} for index, row in enumerate(rows[::-1])]
    dataset = Dataset(str(write_feature_file(tmp_path / "rich.parquet", rows)))
    config = config_of(WITH_COLUMNS, "mine:WithKnowledge", {"train.epochs": 40, "train.lr": 0.03, "train.patience": 40})
    features = replace(dataset.content, columns=dataset.conversations.further(config.columns))
    training = train(config, features.splits)
    write_model(tmp_path / "model", "rich", [(training.result, training.outputs.weights)], features)
    new_process()
    return tmp_path / "model", rows


def test_further_columns_reach_the_backbone_row_for_row(saved):
    folder, rows = saved
    model = hcan.load(folder, allow="mine:WithKnowledge")
    labelled = model.predict(rows)
    assert np.mean([row["predicted_label"] == row["label"] for row in labelled]) > 0.95  # only `intent` tells
    assert ("loudness" in labelled[0], "intent" in labelled[0]) == (True, False)
    assert len(model.predict(rows[:3], live=True)) == 3
    for broken, message in (
        ({"intent": [1.0]}, "takes 2 numbers a turn in intent"),
        ({"loudness": "x"}, "loudness must be"),
    ):
        with pytest.raises(UserError, match=message):
            model.predict([rows[0] | broken])
    with pytest.raises(UserError, match="asks for intent: no such column"):
        model.predict(feature_rows())


def test_a_model_folder_imports_nothing_unless_allowed(saved, tmp_path):
    folder, _ = saved
    with pytest.raises(UserError, match="--allow mine:WithKnowledge"):
        hcan.load(folder, allow="mine:Other")
    with pytest.raises(UserError, match="--allow mine:WithKnowledge"):
        resolve_config(str(folder / "config.yaml"), official=None, default_encoder=None)
    assert "mine" not in sys.modules
    (tmp_path / "mine.py").unlink()
    with pytest.raises(UserError, match="there is no module mine"):  # and the folder's own copy is not used
        hcan.load(folder, allow="mine:WithKnowledge")


def test_a_model_refuses_other_code_and_keeps_a_copy_of_its_own(saved, tmp_path):
    folder, _ = saved
    (tmp_path / "mine.py").write_text(WITH_COLUMNS.replace("tanh", "relu"))
    with pytest.raises(UserError, match="has changed since this was trained"):
        hcan.load(folder, allow="mine:WithKnowledge")
    shutil.copy(folder / "backbone/mine.py", tmp_path)
    done = run("hcan.predict", "model", "rich.parquet", cwd=tmp_path, env={"HCAN_ALLOW": "a:B, mine:WithKnowledge"})
    assert "predicted_label" in done.stdout
