"""Other backbones than ECE, through the commands."""

import csv
import json
import shlex

import pytest

from hcan.errors import UserError
from hcan.presets import HOSTS, resolve_config
from hcan.request import read_requests
from tests.helpers import code_blocks, run, run_json
from tests.tuning.test_machines import SETTINGS, hosted_cluster
from tuning.ablation import space_for
from tuning.plan import hosts_in, load_plan, plan_file
from tuning.record import SearchPlan
from tuning.search import parser
from tuning.space import backbone_in, load_space, space_file
from tuning.study import Study, open_study

PAGE = "docs/own-backbone.md"


def default(source=None, kind=None, **overrides):
    return resolve_config(source, official=kind, default_encoder=None, overrides=overrides)


@pytest.mark.parametrize("host", HOSTS)
def test_a_hosts_search_starts_from_its_preset_and_has_only_keys_that_it_reads(host):
    for kind in "meld", "emorynlp", "iemocap":
        preset = default(host, kind)
        space = load_space(space_file(None, kind, host), preset, {})
        assert space.first_trial() == {key: preset.flat()[key] for key in space.dimensions}
        assert not any(key.startswith("loss.") for key in space.dimensions)
    assert "loss.alpha" in load_space(space_file(host, None), default(**{"model.backbone": host}), {}).dimensions
    general = load_space(space_file("default", None), default(host), {})
    assert set(general.dimensions) == {"model.width", "model.dropout", "train.lr"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model.backbone: {choice: [ece, dagerc]}", "a search has one model.backbone"),
        ("backbone.layers: {choice: [1, 2]}", "the backbone ece has no setting backbone.layers"),
        ("backbone.layers: {low: 0, high: 2}\nmodel.backbone: dagerc", "backbone.layers = 0"),
    ],
)
def test_a_space_that_does_not_suit_its_backbone_is_refused(tmp_path, text, message):
    (path := tmp_path / "space.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_space(path, default(**{"model.backbone": backbone_in(path) or "ece"}), {})


def test_set_reaches_the_backbone_that_a_space_names(workspace):
    options = "--dataset toy.parquet --config dialoguernn --space dagerc --set backbone.layers=99"
    assert "backbone.layers = 99" in run("tuning.search", *options.split(), cwd=workspace.path, fails=True).stderr


def test_retuning_searches_each_variants_own_backbone_and_parts(tmp_path, feature_file, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = parser().parse_args(["--dataset", str(feature_file), "--config", "dagerc"])
    (request,) = read_requests(arguments)
    (tmp_path / "space.yaml").write_text("backbone.window: {choice: [1, 5]}")
    plan = SearchPlan(space=load_space(tmp_path / "space.yaml", request.config, {}), seed=0, sampler="tpe", cold=False)
    request.study().mkdir(parents=True)
    open_study(request.study(), request.dataset, request.config, "cpu").update(plan=plan)
    alone, eae, adv = (set(space_for(it, request).dimensions) for it in load_plan(plan_file("plugins"), request.config))
    assert alone == {"backbone.window"}
    assert eae - alone == {"model.ia_heads", "model.gaussian", "loss.alpha"}
    assert adv - alone == {"loss.beta", "loss.epsilon", "loss.noise_site"}
    (tmp_path / "plan.yaml").write_text("other: {model.backbone: dialoguernn}")
    assert (
        "backbone.emotion_size" in space_for(load_plan(tmp_path / "plan.yaml", request.config)[1], request).dimensions
    )


def test_hosts_with_one_backbone_are_named_after_their_files(tmp_path):
    (tmp_path / "deep.yaml").write_text("{model.backbone: dagerc, backbone.layers: 4}")
    (path := tmp_path / "plan.yaml").write_text("hosts: [dagerc, deep.yaml]\nas is: {}\nslow: {train.lr: 1e-6}")
    variants = load_plan(path, *map(default, hosts_in(path)))
    assert [(it.name, it.config.backbone.layers) for it in variants[1:3]] == [("dagerc slow", 2), ("deep as is", 4)]


def test_the_plugins_plan_compares_each_host_with_itself(workspace):
    options = (
        "--dataset toy.parquet --plan plugins --seeds 2 --set model.width=4 --set train.epochs=2 --set train.lr=0.02"
    )
    answer = run_json("tuning.ablate", *options.split(), cwd=workspace.path)
    variants = {it["name"]: it for it in answer["variants"]}
    assert list(variants) == [
        f"{host} {row}" for host in ("DialogueRNN", "DAG-ERC") for row in ("alone", "+EAE", "+adv")
    ]
    for name, variant in variants.items():
        host, row = name.split()
        alone, config = variants[f"{host} alone"], variant["config"]
        assert (config["model"]["eae"], config["loss"]["adversarial"]) == (row == "+EAE", row == "+adv")
        assert (variant["reference"], variant["verdict"] is None, variant["slight"]) == (
            alone["name"],
            row == "alone",
            False,
        )
        assert (variant["delta"] or 0) == pytest.approx((sum(variant["test_f1"]) - sum(alone["test_f1"])) / 2)
    assert "corrected for 4 comparisons" in answer["notes"][0]
    results = (workspace.folder / "tables/results.md").read_text()
    assert ("DialogueRNN" in results, "| HCAN" in results) == (True, False)


def test_the_documented_backbone_runs_on_workers_that_lack_its_file(workspace, tmp_path_factory):
    folder = workspace.path
    # Once imported, the file moves away. So workers cannot find it, and each import leaves a trace.
    moves_away = "import os\nif os.path.exists('my_model.py'): os.rename('my_model.py', 'imported')\n"
    (folder / "my_model.py").write_text(moves_away + code_blocks(PAGE, "python")[0])
    (folder / "my_space.yaml").write_text(code_blocks(PAGE, "yaml")[0])
    (script,) = code_blocks(PAGE, "sh")
    search, ablate, export, predict = (
        shlex.split(it)[2:] for it in script.replace(" demo", " toy.parquet").splitlines()
    )
    with hosted_cluster(theirs := tmp_path_factory.mktemp("cluster"), cwd=theirs) as ask:
        on_cluster = {"cwd": folder, "env": SETTINGS | {"RAY_ADDRESS": ask()}}
        ask("join")
        found = run_json(*search, "--device", "cpu", **on_cluster)
        (folder / "imported").rename(folder / "my_model.py")
        variants = run_json(*ablate, "--device", "cpu", **on_cluster)["variants"]
    assert list(theirs.glob("their cache/backbones/*/my_model.py"))
    trials = Study(folder / "runs/toy/gru").trials
    assert len({trial.result.unit.config.backbone for trial in trials}) == 4
    assert [it["name"] for it in variants] == ["SpeakerGRU alone", "SpeakerGRU +EAE", "SpeakerGRU +adv"]

    (folder / "imported").rename(folder / "my_model.py")
    run(*export, cwd=folder)
    run("tuning.report", cwd=folder)
    assert "--allow my_model:SpeakerGRU" in run(*ablate[:-2], cwd=folder, fails=True).stderr
    assert not (folder / "imported").exists()
    score = run_json(*predict, cwd=folder)["scores"]["test"]["f1"]
    assert score == pytest.approx(json.loads((folder / "my_export/model.json").read_text())["test_f1"])
    assert 60 < score in found["test_f1"]
    assert "predicted_label" in next(csv.reader((folder / "labelled.csv").read_text().splitlines()))

    (folder / "my_model.py").write_text(code_blocks(PAGE, "python")[0])
    assert "model.backbone_code" in run(*search, cwd=folder, fails=True).stderr
