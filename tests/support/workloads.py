"""A program-like workload, as a script."""

import random


def churn(calls, live=40, seed=1):
    """Blocks of mixed sizes come and go at random, with about `live` at once."""
    chance, held, lines = random.Random(seed), set(), []
    for _ in range(calls):
        if (slot := chance.randrange(2 * live)) in held:
            lines.append(f"free(b{slot})")
        else:
            size = chance.randint(8, 200) if chance.random() < 0.9 else chance.randint(200, 2000)
            lines.append(f"b{slot} = alloc({size})")
        held ^= {slot}
    return "\n".join(lines)
