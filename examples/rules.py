"""Hand-written policies, for `qwell eval --rule` and `qwell report --rule`."""


def first_empty(board):
    """For tic-tac-toe."""
    return int(board.argmin())


def last_door(room, mask):
    """For Rooms. A parameter named `mask` is given the legal actions."""
    return int(mask.nonzero()[0][-1])
