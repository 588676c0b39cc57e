"""Saved states of recurrent layers, which are the only way for them to go back to a shared prefix."""

from collections import defaultdict


class Bookmarks[State]:
    def __init__(self) -> None:
        # By slot, the length that its present state stands for. It has none during a pass, which may fail half way.
        self.lengths: dict[int, int] = {}
        # By slot and length.
        self._saved: dict[int, dict[int, State]] = defaultdict(dict)

    def add(self, slot: int, state: State) -> None:
        """The first two are what many sequences share, and the last two what this one's next steps need."""
        saved = [*self._saved[slot].items(), (self.lengths[slot], state)]
        self._saved[slot] = dict(saved[:2] + saved[-2:])

    def reachable(self, slot: int, length: int) -> int:
        if length == self.lengths.get(slot):
            return length
        return max((saved for saved in self._saved[slot] if saved <= length), default=0)

    def move(self, source: int, target: int, length: int) -> State | None:
        """`target` now holds this reachable length. Gives the state to restore, unless it is a present one."""
        state = None if length == self.lengths.get(source) else self._saved[source].get(length)
        self._saved[target] = {saved: kept for saved, kept in self._saved[source].items() if saved <= length}
        self.lengths[target] = length
        return state
