"""Which seeds each stage trains on."""

# Each root seed owns a block of seeds, so that no stage sees a seed of another stage or of another root.
SEEDS_PER_ROOT = 1000
FIRST_SEED = {"final": 0, "confirm": 900, "retune-search": 998, "search": 999}
MOST_FINAL_SEEDS = FIRST_SEED["confirm"]


def seeds_for(purpose: str, root: int, count: int) -> list[int]:
    return [root * SEEDS_PER_ROOT + FIRST_SEED[purpose] + index for index in range(count)]
