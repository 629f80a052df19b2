"""Which column is which, and the options that say how to read a user's files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hcan.errors import UserError, suggest

# For each role, names in tiers: a later tier counts only where no name of an earlier one is there.
USUAL_NAMES = {
    "dialogue": (
        "dialogue_id dialog_id conversation_id conv_id convo_id chat_id",
        "season+episode+scene_id",
        "ticket_id thread_id session_id call_id scene_id",
        "dialogue dialog conversation chat ticket thread session",
    ),
    "turn": (
        "turn turn_id turn_number turn_no turn_index turn_idx",
        "utterance_id utt_id utterance_number utterance_index utterance_idx message_number message_index",
        "position sequence seq",
    ),
    "speaker": ("speaker", "speaker_id", "speaker_name speakers", "role author sender from participant"),
    "text": ("text utterance", "message content sentence body utterances texts messages"),
    "label": ("label emotion emotion_label", "labels emotions", "sentiment"),
    "split": ("split", "partition subset set"),
    "features": ("features", "cls embedding"),
}
OUR_LAYOUT = ("split", "dialogue_id", "turn", "speaker", "label", "features")


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)  # by role; A+B joins two, and "" means none
    group_by: str | None = None
    speakers: str | None = None  # "alternate" or "same", where no column says
    no_label: Sequence[str] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in USUAL_NAMES:
                raise UserError(f"--column {role}: no such role. {suggest(role, USUAL_NAMES)}")
        if self.speakers not in (None, "alternate", "same"):
            raise UserError(f"--speakers {self.speakers}: use alternate or same.")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _candidates(names: Sequence[str], wanted: str) -> list[tuple[int, ...]]:
    keys = list(map(_key, names))
    if _key(wanted) in keys:
        return [(index,) for index, key in enumerate(keys) if key == _key(wanted)]
    parts = list(map(_key, wanted.split("+")))
    return [tuple(map(keys.index, parts))] if set(parts) <= set(keys) else []


def _usual(names: Sequence[str], role: str) -> list[tuple[int, ...]]:
    tiers = ([found for name in tier.split() for found in _candidates(names, name)] for tier in USUAL_NAMES[role])
    return next(filter(None, tiers), [])


def roles_in(names: Sequence[str], reading: Reading) -> int:
    """How much a row looks like a header."""
    return sum(
        bool(_candidates(names, reading.columns[role]) if reading.columns.get(role) else _usual(names, role))
        for role in USUAL_NAMES
    )


def present_in(names: Sequence[str], reading: Reading) -> Reading:
    """For one level of nested records, which has only some of the columns that the user named."""
    return replace(
        reading, columns={role: name * bool(_candidates(names, name)) for role, name in reading.columns.items()}
    )


def find_column(names: Sequence[str], wanted: str, option: str, source: str) -> tuple[int, ...]:
    found = _candidates(names, wanted)
    if len(found) != 1:
        problem = "several columns have that name." if found else f"no such column. {suggest(wanted, names)}"
        raise UserError(f"{source}: {option}: {problem}")
    return found[0]


def assign_roles(names: Sequence[str], reading: Reading, source: str) -> dict[str, tuple[int, ...]]:
    """The positions of the columns for each role that has any."""
    chosen = dict(reading.columns)
    if not chosen and all(_candidates(names, name) for name in OUR_LAYOUT):  # whatever other columns there are
        chosen = {name.removesuffix("_id"): name for name in OUR_LAYOUT}
        chosen["text"] = "text" * (len(_candidates(names, "text")) == 1)
    roles = {role: find_column(names, name, f"--column {role}={name}", source) for role, name in chosen.items() if name}
    free = ["" if (index,) in roles.values() else name for index, name in enumerate(names)]
    for role in [role for role in USUAL_NAMES if role not in chosen]:
        found = _usual(free, role)
        if len(found) > 1:
            listed = " or ".join(names[index] for index, *_ in found)
            raise UserError(f"{source}: the {role} could be in {listed}. Choose with --column {role}=NAME.")
        roles |= {role: found[0]} if found else {}
    return roles
