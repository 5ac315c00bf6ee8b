"""An alarm that stops a job must be right. What a running trial shows at its end may be a dip that will pass."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.checks.rule import Breach

_STEPS, _SHARE = 20, 0.12  # a breach has lasted after so many steps, and so much of the run until then


def until_it_lasts(breach: Breach) -> Breach:
    if breach.only_warns or breach.step is None:
        return breach
    last = breach.step if breach.last_step is None else breach.last_step
    if last - breach.step + 1 >= max(_STEPS, _SHARE * last):
        return breach
    return replace(breach, message=f"{breach.message} It becomes an error if it lasts.", only_warns=True)
