"""Refusing a user's own split where it lets training see what is scored."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations, pairwise

from hcan.data.conversations import Conversations, Reader
from hcan.data.splitting import LEAST_COPIED_TURNS, contents_of
from hcan.data.turns import SPLITS, Turns
from hcan.errors import UserError

Place = Callable[[int], str]


def refuse_leaks(reader: Reader, found: Conversations) -> None:
    def place(turn: int) -> str:
        return reader.place(found.order[turn])

    turns, contents = found.content.turns, contents_of(found.content)
    _refuse_copies(turns, contents, place)
    if reader.has_own_ids:
        _refuse_torn_dialogues(turns, contents, None if reader.counts_turns() else found.order, place)


def _refuse_copies(turns: Turns, contents: Sequence[Hashable], place: Place) -> None:
    seen: dict[Hashable, int] = {}
    for (split, dialogue), rows in turns.dialogues.items():
        # Two turns are enough where the id is the same too.
        key = tuple(contents[row] for row in rows), dialogue if len(rows) < LEAST_COPIED_TURNS else None
        if len(rows) > 1 and turns.split[first := seen.setdefault(key, rows[0])] != split:
            raise UserError(
                f"{place(rows[0])}: dialogue {dialogue} in {split} is the same as dialogue {turns.dialogue_id[first]} "
                f"in {turns.split[first]} ({place(first)}). Remove one, or its score would mean nothing."
            )


def _refuse_torn_dialogues(
    turns: Turns, contents: Sequence[Hashable], order: Sequence[int] | None, place: Place
) -> None:
    """An id in two splits is fine if ids restart in each, and a leak if it is one dialogue in pieces.

    Turn numbers tell the two apart. Without them, `order` gives each turn's row in the user's files.
    """
    by_split: dict[str, dict[str, range]] = defaultdict(dict)
    for (split, dialogue), rows in turns.dialogues.items():
        by_split[split][dialogue] = rows

    def are_pieces(ours: range, theirs: range) -> bool:
        said = {turns.turn[row]: contents[row] for row in ours}
        return all(said.get(turns.turn[row], contents[row]) == contents[row] for row in theirs)

    for one, other in combinations(SPLITS, 2):
        ours, theirs = by_split[one], by_split[other]
        shared = [dialogue for dialogue in theirs if dialogue in ours]
        if order is None:
            torn = [dialogue for dialogue in shared if are_pieces(ours[dialogue], theirs[dialogue])]
            torn = torn if 2 * len(torn) > len(shared) else []
        else:
            torn = _interleaved(turns, order) or (shared if not _restart(ours, theirs) else [])
        if torn := [dialogue for dialogue in torn if dialogue in ours and dialogue in theirs]:
            raise UserError(
                f"{place(theirs[torn[0]][0])}: dialogue {torn[0]} is in {other}, and also in {one} "
                f"({place(ours[torn[0]][0])}). Split whole dialogues, or give each its own id."
            )


def _interleaved(turns: Turns, order: Sequence[int]) -> list[str]:
    """Dialogues whose rows go from one split to another and back."""
    visits: dict[str, list[str]] = defaultdict(list)
    for row in sorted(range(len(order)), key=order.__getitem__):
        visits[turns.dialogue_id[row]].append(turns.split[row])
    return [key for key, splits in visits.items() if sum(a != b for a, b in pairwise(splits)) >= len(set(splits))]


def _restart(ours: dict[str, range], theirs: dict[str, range]) -> bool:
    """Whether the shorter list of sorted ids is the start of the longer but for a few gaps, with dialogues as long."""
    shorter, longer = sorted([list(ours), list(theirs)], key=len)
    shared = set(shorter) & set(longer[: len(shorter)])
    fewer, more = sorted(sum(len(split[key]) for key in shared) for split in (ours, theirs))
    return len(shared) >= 0.9 * len(shorter) and (len(shared) < 5 or more < 3 * fewer)
