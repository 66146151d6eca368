from qwell.attempts import Attempt, kept_rows


def test_an_attempt_says_what_came_of_it_why_and_with_what():
    attempt = Attempt("noise", "It is noisy.", {"gamma": 0.0}, 12_000, 3.5, is_kept=True)
    assert str(attempt) == (
        "noise earned 3.5 after 12,000 steps, kept. It is noisy. Settings: gamma=0.0."
    )


def test_only_the_kept_attempts_rows_are_diagnosed():
    rows = [{"step": 1}, {"step": 2, "attempt": 2}]
    assert kept_rows(rows, []) == rows
    assert kept_rows(rows, [Attempt(is_kept=True), Attempt()]) == rows[:1]
    assert kept_rows(rows, [Attempt(), Attempt(is_kept=True)]) == rows[1:]
