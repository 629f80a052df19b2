"""A retrained model in MLflow's registry, ready for `mlflow models serve`. It is loaded by code, not from a pickle."""

import platform
import re
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModelStatus
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, DataType

import hcan
from hcan.files import digest, to_yaml
from hcan.saved import describe_model

# What the copy of hcan inside a model imports. The project itself is on no index, so it is never a requirement.
REQUIREMENTS = """chardet filelock mlflow numpy pandas platformdirs pyarrow pydantic ruamel.yaml safetensors tabulate
torch tqdm transformers"""


def register(client: MlflowClient, experiment: str, run_id: str, dataset: str, folder: Path) -> None:
    """Each content of `folder` becomes one version of hcan-<dataset>, which never changes afterwards."""
    description, name = describe_model(folder), "hcan-" + re.sub(r"[^\w-]", "_", dataset)
    tags = {"hcan.model": digest([run_id, description]), "config_key": description["config_key"]}
    versions = client.search_model_versions(f"run_id = '{run_id}'")
    if any(it.tags.get("hcan.model") == tags["hcan.model"] for it in versions):
        return
    logged = client.create_logged_model(experiment, name, run_id)
    with TemporaryDirectory() as scratch:
        _write_wrapping(Path(scratch), folder, Model(run_id=run_id, model_id=logged.model_id))
        client.log_model_artifacts(logged.model_id, scratch)
    client.log_model_artifacts(logged.model_id, str(folder))
    client.finalize_logged_model(logged.model_id, LoggedModelStatus.READY)
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    summary = ", ".join(f"{key} {value:.2f}" for key, value in description.items() if key.endswith("_f1"))
    source = f"models:/{logged.model_id}"
    client.create_model_version(name, source, run_id, tags, description=summary, model_id=logged.model_id)


def _write_wrapping(target: Path, folder: Path, model: Model) -> None:
    content = (
        ColSpec("string", "text") if (folder / "encoder").exists() else ColSpec(Array(DataType.double), "features")
    )
    description = describe_model(folder)
    labels, vector = description["labels"], Array(DataType.double)
    further = [ColSpec(vector if size > 1 else "double", name) for name, size in description.get("columns", {}).items()]
    model.signature = ModelSignature(
        Schema(
            [
                ColSpec("string", "dialogue_id"),
                ColSpec("string", "speaker"),
                content,
                *further,
                ColSpec("long", "turn", required=False),
            ]
        ),
        Schema([ColSpec("string", "predicted_label"), *(ColSpec("double", f"p_{label}") for label in labels)]),
        ParamSchema([ParamSpec("live", "boolean", False)]),
    )
    shutil.copytree(Path(hcan.__file__).parent, target / "code/hcan", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copyfile(Path(__file__).with_name("serving.py"), target / "code/hcan_serving.py")
    mlflow.pyfunc.add_to_model(model, "hcan_serving", data=".", code="code", python_env="python_env.yaml")
    model.save(str(target / "MLmodel"))
    pins = [f"{name}=={version(name).partition('+')[0]}\n" for name in REQUIREMENTS.split()]
    (target / "requirements.txt").write_text("".join(pins))
    environment = {
        "python": platform.python_version(),
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    (target / "python_env.yaml").write_text(to_yaml(environment))
