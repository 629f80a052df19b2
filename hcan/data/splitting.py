"""Splitting data that have no split of their own."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from hashlib import blake2b

from hcan.data.conversations import Conversations, Reader
from hcan.data.features import Features
from hcan.data.turns import Corpus
from hcan.errors import UserError
from hcan.files import digest

LEAST_COPIED_TURNS = 3  # shorter dialogues are often alike by chance


def split_of(key: str) -> str:
    """80, 10 and 10 percent, by the key alone. Stored studies rest on this, so it never changes."""
    return {8: "dev", 9: "test"}.get(int(digest(key), 16) % 10, "train")


def contents_of(content: Corpus | Features) -> Sequence[Hashable]:
    """What makes a turn the same as another."""
    if isinstance(content, Corpus):
        return content.texts
    return [blake2b(row.tobytes(), digest_size=12).hexdigest() for row in content.vectors]


def read_with_split(reader: Reader) -> Conversations:
    """The files' own, or else one by hash."""
    found, group_by = reader.read(), reader.reading.group_by
    if reader.has_split:
        if group_by:
            raise UserError(f"{reader.source} has a split of its own. To split by {group_by}, add --column split=.")
        return found
    keys = _groups(reader, found, group_by) if group_by else _identities(found, reader.has_own_ids)
    splits = {dialogue: split_of(key) for dialogue, key in keys.items()}
    by_row = sorted(zip(found.order, found.content.turns.dialogue_id, strict=True))
    found = reader.read([splits[dialogue] for _, dialogue in by_row])
    hashed = group_by or ("dialogue id" if reader.has_own_ids else "dialogue's content")
    return replace(found, has_split=True, notes=[*found.notes, f"Split 80/10/10 by a hash of each {hashed}."])


def _identities(found: Conversations, has_own_ids: bool) -> dict[str, str]:
    """By dialogue, its id or else its content. Copies take that of the first, so that they stay together."""
    contents, first, keys = contents_of(found.content), dict[Hashable, str](), {}
    for (_, dialogue), rows in found.content.turns.dialogues.items():
        said = tuple(contents[row] for row in rows)
        key = dialogue if has_own_ids else digest(said)
        keys[dialogue] = first.setdefault(said, key) if len(said) >= LEAST_COPIED_TURNS else key
    return keys


def _groups(reader: Reader, found: Conversations, name: str) -> dict[str, str]:
    """By dialogue. Some of its turns may leave it out, as an agent's may the customer."""
    groups, keys = [group.casefold() for group in reader.ids_in(name, f"--group-by {name}")], {}
    for (_, dialogue), turns in found.content.turns.dialogues.items():
        rows = [found.order[turn] for turn in turns]
        given = {groups[row] for row in rows} - {""}
        if len(given) != 1:
            raise UserError(
                f"{reader.place(rows[0])}: dialogue {dialogue} has {'more than one' if given else 'no'} {name}."
            )
        keys[dialogue] = given.pop()
    return keys
