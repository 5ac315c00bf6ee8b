"""An alarm that stops a job must be right. What a running trial shows at its end may be a dip that will pass."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.rules.rule import Breach
from rlverdict.trial.run import Run

# A breach has lasted after so many steps, so many logged points, and so much of what is seen of the run.
_STEPS, _POINTS, _SHARE = 20, 6, 0.12


def until_it_lasts(breach: Breach, run: Run) -> Breach:
    if breach.only_warns or breach.step is None:
        return breach
    last = breach.step if breach.last_step is None else breach.last_step
    curve = next((curve for curve in run.curves if curve.name == breach.metric), None)
    start, interval = (int(curve.steps[0]), curve.interval) if curve else (0, 1)
    if last - breach.step + 1 >= max(_STEPS, (_POINTS - 1) * interval + 1, _SHARE * (last - start)):
        return breach
    return replace(breach, message=f"{breach.message} It becomes an error if it lasts.", only_warns=True)
