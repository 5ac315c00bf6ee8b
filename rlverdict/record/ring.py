"""Witness ids, handed out in a circle. Those outside the newest 70% are stale."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate


class Ring:
    def __init__(self, size: int) -> None:
        if size < 8:
            raise ValueError(f"ring_size is {size}; it must be at least 8.")
        self.size, self.counter = size, 0
        self._kept = int(size * 0.7)
        self._cleared_at = 0  # the counter when stale rows were last cleared
        # Thousands of stale ids are logged at each step; slicing their text is far quicker than encoding them.
        self._text = "".join(f"{witness}," for witness in range(size))
        self._starts = list(accumulate((len(str(witness)) + 1 for witness in range(size)), initial=0))

    def allocate(self, count: int) -> list[int]:
        """Refuses ids whose rows have not been cleared since they were last used."""
        free = self.size - min(self._kept, self._cleared_at) - (self.counter - self._cleared_at)
        if count > min(free, self._kept):
            raise ValueError(
                f"A ring of {self.size} ids has no room for {count} more samples before the next optimizer step."
                " Raise ring_size to four times the samples of a rollout and its retries."
            )
        self.counter += count
        return [(self.counter - count + i) % self.size for i in range(count)]

    def take_stale(self) -> list[range]:
        """The ids whose rows are now to be cleared, counting up from the ring's head and wrapping round."""
        self._cleared_at = self.counter
        head = self.counter % self.size
        end = head + self.size - min(self._kept, self.counter)
        return [stretch for stretch in (range(head, min(end, self.size)), range(end - self.size)) if stretch]

    def as_json(self, stretches: Sequence[range]) -> str:
        return "[" + "".join(self._text[self._starts[s.start] : self._starts[s.stop]] for s in stretches)[:-1] + "]"

    def state_dict(self) -> dict[str, int]:
        return {"size": self.size, "counter": self.counter, "cleared_at": self._cleared_at}

    def load_state_dict(self, state: dict[str, int]) -> None:
        if state["size"] != self.size:
            raise ValueError(f"The checkpoint has a ring of {state['size']} ids, but this recorder has {self.size}.")
        self.counter, self._cleared_at = state["counter"], state["cleared_at"]
