"""From the states of a turn's tokens to one vector.

A pooling is a turn's "first" token or the "mean" of its tokens, in the last layer. "last four" and "mean of last four"
are the same, averaged over that many layers.
"""

import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from torch import Tensor

from hcan.config import EncoderConfig
from hcan.errors import UserError

OUR_POOLING, THEIR_POOLING = "pooling.json", "1_Pooling/config.json"
IN_CONTEXT = {"first": "mean", "last four": "mean of last four"}  # amid a passage, a first token sums nothing up


def depth_of(pooling: str) -> int:
    return 4 if pooling.endswith("last four") else 1


def pool(states: Tensor, cells: Tensor, turn_lengths: list[int], pooling: str) -> Tensor:
    """[rows, columns, size] to [turns, size]. `cells` is [tokens, 2]: where the turns' tokens are, in order."""
    lengths = torch.tensor(turn_lengths, device=states.device)
    if pooling.startswith("mean"):
        return torch.segment_reduce(states[cells.unbind(1)], "mean", lengths=lengths)
    return states[cells[lengths.cumsum(0) - lengths].unbind(1)]


def head_pooling(config: EncoderConfig) -> str:
    return IN_CONTEXT["first"] if config.context else "first"


def feature_pooling(config: EncoderConfig) -> str:
    pooling = "last four" if config.epochs else _own_pooling(config)
    return IN_CONTEXT.get(pooling, pooling) if config.context else pooling


def _pooling_settings(name: str) -> dict[str, Any]:
    """A sentence encoder ships the pooling it was trained with. Not being able to ask is an error, not a no."""
    if Path(name).is_dir():
        path: object = next(filter(Path.exists, [Path(name, OUR_POOLING), Path(name, THEIR_POOLING)]), None)
    else:
        try:
            path = try_to_load_from_cache(name, THEIR_POOLING) or hf_hub_download(name, THEIR_POOLING)
        except RemoteEntryNotFoundError:
            path = None
        except OSError:
            raise UserError(f"Could not find out how {name} pools its tokens. Run once with a network.") from None
    return dict(json.loads(Path(path).read_bytes())) if isinstance(path, str | Path) else {"pooling": "last four"}


def _own_pooling(config: EncoderConfig) -> str:
    settings = _pooling_settings(name := config.model)
    if (context := settings.get("context")) and not config.context:
        raise UserError(f"{name} was made to read speakers and earlier turns. Add --set encoder.context={context}.")
    if "pooling" in settings:
        return str(settings["pooling"])
    modes = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    mode = settings.get("pooling_mode") or "+".join(modes)
    known = {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}
    if str(mode) not in known:
        raise UserError(f"{name} pools by {mode}. Only mean and first-token pooling can run frozen.")
    return known[mode]
