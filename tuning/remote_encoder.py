"""Running the encoder on a cluster's GPU. Text goes out and files come back through Ray, so no disk is shared."""

import io
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import ray
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hcan.console import say
from hcan.data.features import Features
from hcan.encoder.cache import Encoding, encode_here
from hcan.errors import UserError
from hcan.files import code_version
from tuning.machines import TRACE, require_code

Files = dict[str, bytes]  # a folder's content, by relative path
ATTEMPTS = 5  # a spot machine may go at any time


def encode_on_gpu(job: Encoding, encoder_folder: Path) -> Features:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    lines = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    source = _read(Path(job.config.model)) if Path(job.config.model).is_dir() else None
    task = ray.remote(num_cpus=TRACE, num_gpus=1, max_calls=1, max_retries=ATTEMPTS - 1)(_encode)
    say("The encoder runs on a GPU worker, as soon as one has a whole card free.")
    answer, is_done = task.remote(job, source, lines, code_version()), False
    try:
        while not is_done:
            is_done = bool(ray.wait([answer], timeout=0.5)[0])
            for line in lines.get_nowait_batch(lines.size()):
                say(line)
        features, files = ray.get(answer)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise UserError(f"The encoder failed on its worker: {cause}") from None
    finally:
        lines.shutdown(force=True)
    _write(files, encoder_folder)
    return replace(features, origin={**features.origin, "encoder": job.config.model_dump()})


def _encode(job: Encoding, source: Files | None, lines: Queue, code: str) -> tuple[Features, Files]:
    import torch

    require_code(code)
    with TemporaryDirectory() as scratch, redirect_stderr(_Relay(lines)):
        if source:
            _write(source, folder := Path(scratch, "source"))
            job = replace(job, config=job.config.model_copy(update={"model": str(folder)}))
        where = "its GPU" if torch.cuda.is_available() else "its CPU, since PyTorch cannot use its GPU"
        say(f"Encoding on {ray.util.get_node_ip_address()}, with {where}")
        features = encode_here(job, Path(scratch, "encoder"))
        job.checkpoint.unlink(missing_ok=True)
        return features, _read(Path(scratch, "encoder"))


class _Relay(io.StringIO):
    def __init__(self, lines: Queue) -> None:
        super().__init__()
        self.lines = lines

    def write(self, text: str) -> int:
        if text.strip():
            self.lines.put(text.rstrip())
        return len(text)


def _read(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
