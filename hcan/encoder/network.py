"""A Hugging Face encoder that turns utterances into vectors."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hcan.variables import HUGGING_FACE, not_yet_set

os.environ.update(not_yet_set(HUGGING_FACE))

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from hcan.config import EncoderConfig
from hcan.console import Advance, progress
from hcan.data.turns import Corpus
from hcan.encoder.attention import IN_LANES, Lanes
from hcan.encoder.passages import Passage, Tokens, cut_passages, token_count
from hcan.encoder.pooling import OUR_POOLING, depth_of, feature_pooling, pool
from hcan.environment import multiplies_in_bfloat16
from hcan.errors import UserError
from hcan.linear import ROW_STEP, adopt_linear
from hcan.model.dropout import adopt_dropout

# These take our attention and absolute positions, so passages can share a row.
PACKABLE = {"bert", "roberta", "xlm-roberta"}
TOKENS_PER_PASS = 2048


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
        adopt_dropout(self.model)
        positions = getattr(self.model.config, "max_position_embeddings", config.max_tokens + 2) - 2
        self.max_tokens, self.context = min(config.max_tokens, positions), min(config.context, positions)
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
        if config.context and not self.packable:
            raise UserError(
                f"{config.model} is a {kind.model_type} model, and encoder.context needs one of "
                f"{', '.join(sorted(PACKABLE))}. Use another encoder, or --set encoder.context=0."
            )
        options |= {"attn_implementation": IN_LANES} if self.packable else {}
        self.model, loaded = transformers.AutoModel.from_pretrained(
            config.model, dtype=torch.float32, output_loading_info=True, **options
        )
        if missing := sorted(name for name in loaded["missing_keys"] if not name.startswith("pooler.")):
            raise OSError(f"it has no weights for {missing[0]}.")
        self.pooling = feature_pooling(config)

    def freeze_lowest(self, share: float) -> None:
        """Freeze this share of the layers and, with them, the embeddings."""
        depth = self.model.config.num_hidden_layers
        stacks = (module for module in self.model.modules() if isinstance(module, nn.ModuleList))
        layers = next((stack for stack in stacks if len(stack) == depth), nn.ModuleList())
        if share:
            getattr(self.model, "embeddings", self.model.get_input_embeddings()).requires_grad_(False)
            layers[: int(share * depth)].requires_grad_(False)

    @property
    def trains_in_bfloat16(self) -> bool:
        return self.packable and multiplies_in_bfloat16(self.model.device)  # other models may not bear autocast

    def tokenize(self, texts: list[str]) -> list[Tokens]:
        return list(map(tuple, self.tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"]))

    def read(self, corpus: Corpus) -> list[Passage]:
        """Their turns are the corpus's, in order."""
        texts = corpus.texts
        if self.context:
            texts = [f"{speaker}: {text}" for speaker, text in zip(corpus.turns.speaker, texts, strict=True)]
        return list(cut_passages(self.tokenize(texts), corpus.turns.dialogues.values(), self.context))

    def forward(self, passages: Sequence[Passage], pooling: str) -> Tensor:
        """[turns, size]. A turn sees itself and the earlier turns of its passage."""
        lengths, depth = [len(turn) for passage in passages for turn in passage], depth_of(pooling)
        inputs, cells = self._as_one_row(passages) if self.packable else self._as_padded_rows(passages)
        with torch.autocast("cpu", enabled=self.training and self.trains_in_bfloat16):
            output = self.model(**inputs, output_hidden_states=depth > 1)
        layers = output.hidden_states[1:][-depth:] if depth > 1 else [output.last_hidden_state]
        return torch.stack([pool(states, cells, lengths, pooling) for states in layers]).mean(0)

    def _as_one_row(self, passages: Sequence[Passage]) -> tuple[dict[str, Any], Tensor]:
        """The model's inputs, and [tokens, 2]: the row and column of each of the passages' tokens."""
        count = sum(map(token_count, passages))
        filled = [*passages, *[((self.tokenizer.pad_token_id,),)] * (-count % ROW_STEP)]  # or each layer would pad
        first = getattr(self.model.embeddings, "padding_idx", -1) + 1  # RoBERTa counts positions from past it
        ids = [token for passage in filled for turn in passage for token in turn]
        positions = [first + offset for passage in filled for offset in range(token_count(passage))]
        row = torch.tensor([[ids], [positions], [[0] * len(ids)]], device=self.model.device)
        inputs = dict(zip(("input_ids", "position_ids", "token_type_ids"), row, strict=True))
        return inputs | {"lanes": Lanes.of(filled, self.model.device)}, row.new_ones(1, count).nonzero()

    def _as_padded_rows(self, passages: Sequence[Passage]) -> tuple[dict[str, Any], Tensor]:
        rows = {"input_ids": [list(turn) for (turn,) in passages]}
        inputs = self.tokenizer.pad(rows, padding_side="right", return_attention_mask=True, return_tensors="pt")
        return dict(inputs.to(self.model.device)), inputs["attention_mask"].nonzero()

    @torch.no_grad()
    def encode(self, passages: Sequence[Passage], pooling: str, advance: Advance) -> NDArray[np.float32]:
        """Like `forward`, for any number of passages. Each distinct one is encoded once."""
        self.eval()
        vectors: dict[Passage, Tensor] = {}
        for group in _passes(sorted(dict.fromkeys(passages), key=token_count, reverse=True)):
            vectors |= zip(group, self(group, pooling).cpu().split(list(map(len, group))), strict=True)
            advance(sum(map(token_count, group)))
        return torch.cat([vectors[passage] for passage in passages]).numpy()

    def features(self, passages: Sequence[Passage]) -> NDArray[np.float16]:
        """As HCAN reads them, in training and afterwards."""
        with progress("Encoding", sum(map(token_count, set(passages))), "token") as advance:
            vectors = self.encode(passages, self.pooling, advance).astype(np.float16)
        if not np.isfinite(vectors).all():
            raise UserError(
                f"{self.model.name_or_path} gave features that are not finite in float16. Use another encoder."
            )
        return vectors

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        settings = {"pooling": self.pooling, "max_tokens": self.max_tokens, "context": self.context}
        (folder / OUR_POOLING).write_text(json.dumps(settings))


def _passes(longest_first: Sequence[Passage]) -> Iterator[Sequence[Passage]]:
    start = 0
    while start < len(longest_first):
        count = max(TOKENS_PER_PASS // token_count(longest_first[start]), 1)
        yield longest_first[start : start + count]
        start += count
