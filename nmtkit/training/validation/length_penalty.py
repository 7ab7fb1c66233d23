"""`train.tune_length_penalty`: choosing the final model's length penalty on the validation set."""

from collections.abc import Callable

PENALTIES = (0.6, 1.0, 1.4, 2.0, 2.8)
USUAL_TRIES = 3


def best_penalty(score_of: Callable[[float], float], first: float) -> float:
    """Climb from `first` through the neighbouring penalties, for as long as the score rises."""
    best = first
    best_score = score_of(first)
    higher = [penalty for penalty in PENALTIES if penalty > first]
    lower = [penalty for penalty in reversed(PENALTIES) if penalty < first]
    for direction in (higher, lower):
        for penalty in direction:
            score = score_of(penalty)
            if score <= best_score:
                break
            best, best_score = penalty, score
        if best != first:
            break
    return best
