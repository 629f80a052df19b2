"""A Hugging Face encoder that turns utterances into vectors."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from hcan.config import EncoderConfig
from hcan.console import Advance, progress
from hcan.errors import UserError
from hcan.linear import adopt_linear
from hcan.packing import pack_lanes

# These take a full attention mask and absolute positions, so several utterances can share a row.
PACKABLE = {"bert", "roberta", "xlm-roberta"}
TOKENS_PER_PASS = 2048
OUR_POOLING, THEIR_POOLING = "pooling.json", "1_Pooling/config.json"
Tokens = Sequence[Sequence[int]]


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            try:
                self._load(config, local_files_only=True)  # a model that is already here needs no network
            except (OSError, ValueError):
                self._load(config, local_files_only=False)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Could not load the encoder {config.model}: {str(error).splitlines()[0]}\n"
                "Give base, paper, quick, a name on huggingface.co or, with no network, a folder that holds the model."
            ) from None
        adopt_linear(self.model)
        positions = getattr(self.model.config, "max_position_embeddings", config.max_tokens + 2) - 2
        self.max_tokens = min(config.max_tokens, positions)
        self.size: int = self.model.config.hidden_size

    def _load(self, config: EncoderConfig, local_files_only: bool) -> None:
        options: dict[str, Any] = {"local_files_only": local_files_only, "trust_remote_code": False}
        kind = transformers.AutoConfig.from_pretrained(config.model, **options)
        if kind.model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES or getattr(kind, "is_encoder_decoder", False):
            raise UserError(f"{config.model} is a {kind.model_type} model. Use a BERT-like encoder.")
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(config.model, **options)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise OSError("it has no tokenizer files.")
        self.packable = kind.model_type in PACKABLE
        options |= {"attn_implementation": "sdpa"} if self.packable else {}
        self.model, loaded = transformers.AutoModel.from_pretrained(
            config.model, dtype=torch.float32, output_loading_info=True, **options
        )
        if missing := sorted(name for name in loaded["missing_keys"] if not name.startswith("pooler.")):
            raise OSError(f"it has no weights for {missing[0]}.")
        self.pooling = "last four" if config.epochs else _own_pooling(config.model)

    def freeze_lowest(self, share: float) -> None:
        """Freeze this share of the layers and, with them, the embeddings."""
        depth = self.model.config.num_hidden_layers
        stacks = (module for module in self.model.modules() if isinstance(module, nn.ModuleList))
        layers = next((stack for stack in stacks if len(stack) == depth), nn.ModuleList())
        if share:
            getattr(self.model, "embeddings", self.model.get_input_embeddings()).requires_grad_(False)
            layers[: int(share * depth)].requires_grad_(False)

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        tokens: list[list[int]] = self.tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"]
        return tokens

    def forward(self, tokens: Tokens, pooling: str) -> Tensor:
        """[utterances, size]. `pooling` is "first" or "mean" of the last layer, or the first tokens' "last four"."""
        lengths = [len(ids) for ids in tokens]
        lanes, starts = pack_lanes(lengths) if self.packable else (list(range(len(tokens))), [0] * len(tokens))
        shape = max(lanes) + 1, max(lengths)
        ids, owners, offsets = np.full(shape, self.tokenizer.pad_token_id), np.full(shape, -1), np.zeros(shape, int)
        for index, (lane, start, length) in enumerate(zip(lanes, starts, lengths, strict=True)):
            span = lane, slice(start, start + length)
            ids[span], owners[span], offsets[span] = tokens[index], index, range(length)
        input_ids, owner, offset = (torch.from_numpy(grid).to(self.model.device) for grid in (ids, owners, offsets))

        if self.packable:
            first_position = getattr(self.model.embeddings, "padding_idx", -1) + 1  # RoBERTa counts from past it
            mask = owner[:, None, :, None] == owner[:, None, None]
            inputs = {"attention_mask": mask, "position_ids": offset + first_position}
        else:
            inputs = {"attention_mask": (owner >= 0).long()}
        output = self.model(input_ids=input_ids, output_hidden_states=pooling == "last four", **inputs)

        if pooling == "mean":
            own = owner[lanes] == torch.arange(len(tokens), device=owner.device)[:, None]
            return torch.einsum("ut,uts->us", own / own.sum(1, keepdim=True), output.last_hidden_state[lanes])
        layers = output.hidden_states[1:][-4:] if pooling == "last four" else [output.last_hidden_state]
        return torch.stack([states[lanes, starts] for states in layers]).mean(0)

    @torch.no_grad()
    def encode(self, tokens: Tokens, pooling: str, advance: Advance) -> NDArray[np.float32]:
        """Like `forward`, for any number of utterances. Each distinct one is encoded once."""
        self.eval()
        distinct = sorted(dict.fromkeys(map(tuple, tokens)), key=len, reverse=True)
        vectors = []
        for group in _passes(distinct):
            vectors.append(self(group, pooling).cpu().numpy())
            advance(sum(map(len, group)))
        row = {ids: index for index, ids in enumerate(distinct)}
        encoded: NDArray[np.float32] = np.concatenate(vectors)[[row[tuple(ids)] for ids in tokens]]
        return encoded

    def features(self, tokens: Tokens) -> NDArray[np.float16]:
        """As HCAN reads them, in training and afterwards."""
        with progress("Encoding", sum(map(len, set(map(tuple, tokens)))), "token") as advance:
            vectors = self.encode(tokens, self.pooling, advance).astype(np.float16)
        if not np.isfinite(vectors).all():
            raise UserError(
                f"{self.model.name_or_path} gave features that are not finite in float16. Use another encoder."
            )
        return vectors

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        (folder / OUR_POOLING).write_text(json.dumps({"pooling": self.pooling, "max_tokens": self.max_tokens}))


def _passes(longest_first: Tokens) -> Iterator[Tokens]:
    start = 0
    while start < len(longest_first):
        count = max(TOKENS_PER_PASS // len(longest_first[start]), 1)
        yield longest_first[start : start + count]
        start += count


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


def _own_pooling(name: str) -> str:
    settings = _pooling_settings(name)
    if "pooling" in settings:
        return str(settings["pooling"])
    modes = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    mode = settings.get("pooling_mode") or "+".join(modes)
    known = {"mean": "mean", "mean_tokens": "mean", "cls": "first", "cls_token": "first"}
    if str(mode) not in known:
        raise UserError(f"{name} pools by {mode}. Only mean and first-token pooling can run frozen.")
    return known[mode]
