"""Monte Carlo on Blackjack-v1, scored exactly from the rules."""

import functools

from harness import print_table

CARDS = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]


def total(hard, has_ace):
    return hard + 10 if has_ace and hard <= 11 else hard


@functools.cache
def showdown(player, hard, has_ace, cards):
    """The player's expected reward. A player's 22 stands for a natural, which wins its ties."""
    dealer = total(hard, has_ace)
    if dealer < 17:
        return sum(
            p * showdown(player, hard + c, has_ace or c == 1, min(cards + 1, 3)) for c, p in CARDS
        )
    if player == 22:
        return 0 if (dealer, cards) == (21, 2) else 1
    return 1 if dealer > 21 else (player > dealer) - (player < dealer)


def mean_return(choose):
    """`choose(observation, value of sticking, value of hitting)` gives the value taken."""

    @functools.cache
    def value(hard, has_ace, shown, natural=False):
        if hard > 21:
            return -1
        points = total(hard, has_ace)
        stick = showdown(22 if natural else points, shown, shown == 1, 1)
        hit = sum(p * value(hard + card, has_ace or card == 1, shown) for card, p in CARDS)
        return choose((points, shown, int(points != hard)), stick, hit)

    return sum(
        p * q * r * value(a + b, 1 in (a, b), shown, {a, b} == {1, 10})
        for a, p in CARDS
        for b, q in CARDS
        for shown, r in CARDS
    )


def blackjack(reuse):
    import qwell

    rows = [["optimal", f"{mean_return(lambda seen, *values: max(values)):.4f}", ""]]
    for algo in ("monte-carlo", "auto"):
        agents = [qwell.train("Blackjack-v1", algo=algo, seed=seed) for seed in range(3)]
        means = [mean_return(lambda seen, *values, act=a.act: values[act(seen)]) for a in agents]
        rows.append(
            [
                f"`{algo}`",
                ", ".join(f"{mean:.4f}" for mean in means),
                ", ".join(f"{a.steps:,}" for a in agents),
            ]
        )
    print_table("Blackjack", ["policy", "exact mean return", "steps"], rows)
