"""Which segments of a run's metrics are later jobs, and what they supersede."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from posixpath import dirname

from rlverdict.model.text import natural
from rlverdict.trainers import names
from rlverdict.trial import layout
from rlverdict.trial.curves import Curve, agreement
from rlverdict.trial.jobs import Restart, superseded_from
from rlverdict.trial.scan import MetricFile
from rlverdict.trial.segments import Segment


@dataclass
class FileJobs:
    segments: list[Segment] = field(default_factory=list)  # without what is superseded, in the order of writing
    restarts: list[Restart] = field(default_factory=list)
    outdated: set[tuple[str, str]] = field(default_factory=set)  # path and run of the files whose end is superseded

    def is_current(self, file: MetricFile) -> bool:
        return (file.path, file.run) not in self.outdated


def latest_checkpoints(files: Iterable[MetricFile]) -> list[MetricFile]:
    """Without the trainer states that a later checkpoint of their job repeats."""
    files = sorted(files, key=lambda file: natural(file.path))
    latest: dict[str, MetricFile] = {}
    for file in filter(lambda file: file.is_checkpoint, files):
        job = layout.job_folder(file.path)
        if job not in latest or (file.reached_step or 0) >= (latest[job].reached_step or 0):
            latest[job] = file
    kept = {file.path for file in latest.values()}
    return [file for file in files if not file.is_checkpoint or file.path in kept]


def resolve(found: Sequence[Segment]) -> FileJobs:
    followers: dict[Segment, list[Segment]] = defaultdict(list)
    for earlier, other in _related(found):
        if _follows(other, earlier):
            followers[earlier].append(other)
    for copy, original in _related(found):
        if (
            copy not in followers
            and original in followers
            and _repeats_what_was_undone(copy, original, followers[original])
        ):
            followers[copy] = followers[original]
    jobs = FileJobs()
    for segment in sorted(found, key=lambda segment: (-len(followers.get(segment, ())), natural(segment.file.path))):
        later = followers.get(segment, [])
        if later and all(other.file is not segment.file for other in later):
            jobs.outdated.add((segment.file.path, segment.file.run))
        if kept := _without_superseded(segment, later):
            jobs.segments.append(kept)
        earlier_ends = [earlier.last for earlier, after in followers.items() if segment in after]
        # Of a side writer, such as an evaluator, nothing says that the training started again.
        is_side_writer = not segment.training and any(other.training for other in found)
        if earlier_ends and not segment.from_log and not is_side_writer:
            undone_to = max(earlier_ends) if max(earlier_ends) >= segment.first else None
            jobs.restarts.append(Restart(segment.start, step=segment.first, undone_to=undone_to))
    return jobs


def _related(found: Sequence[Segment]) -> Iterable[tuple[Segment, Segment]]:
    """The pairs that may be of two jobs. An event log's are settled, and a tracker names its runs itself."""
    for first, second in permutations(found, 2):
        is_one_run = first.file is not second.file and first.file.run and first.file.run == second.file.run
        if first.model == second.model and not is_one_run and not (first.from_log and second.from_log):
            yield first, second


def _follows(later: Segment, earlier: Segment) -> bool:
    """Whether `later` is of a job that was launched after `earlier`'s, to go on with the same training."""
    if later.file is earlier.file:
        return later.place > earlier.place
    if later.file.path == earlier.file.path and dirname(later.file.run) != dirname(earlier.file.run):
        return False  # two experiments in one database
    same_run = layout.run_folder(later.file.path) == layout.run_folder(earlier.file.path)
    after, before = _began_after(later, earlier), _began_after(earlier, later)
    if later.training and not earlier.training:
        return same_run and after  # what an evaluator logged beside the earlier job
    if before or not _log_the_same(later, earlier):
        return False
    if layout.series(later.file.path) == layout.series(earlier.file.path):
        has_clocks = later.file.began is not None and earlier.file.ended is not None
        if after or (not has_clocks and natural(later.file.path) > natural(earlier.file.path)):
            return True
    if _agree(later, earlier, earlier.first):
        return False  # one job, as two sources show it
    takes_over = not later.place and _is_resume(later) and earlier.first < later.first and later.last >= earlier.last
    return (same_run and after) or (takes_over and _overlap_or_touch(later, earlier))


def _began_after(later: Segment, earlier: Segment) -> bool:
    began, ended = later.file.began, earlier.file.ended
    return began is not None and ended is not None and began > ended


def _log_the_same(first: Segment, second: Segment) -> bool:
    if bool(first.training) != bool(second.training):
        return False
    return not set(map(names.flat, first.measures)).isdisjoint(map(names.flat, second.measures))


def _is_resume(segment: Segment) -> bool:
    """It starts later than its own logging interval explains."""
    return segment.first > segment.curve(segment.measures[0]).interval + 1


def _overlap_or_touch(later: Segment, earlier: Segment) -> bool:
    return later.first <= earlier.last + earlier.curve(earlier.measures[0]).interval


def _shared_curves(first: Segment, second: Segment) -> list[tuple[Curve, Curve]]:
    theirs = {names.flat(name): name for name in second.measures}
    return [(first.curve(n), second.curve(theirs[names.flat(n)])) for n in first.measures if names.flat(n) in theirs]


def _agree(first: Segment, second: Segment, since: float) -> bool:
    """Whether they share steps from `since` on, and give the training the same values at all of them."""
    results = [same[steps >= since] for steps, same in (agreement(*pair) for pair in _shared_curves(first, second))]
    return any(map(len, results)) and all(result.all() for result in results)


def _repeats_what_was_undone(copy: Segment, original: Segment, later: list[Segment]) -> bool:
    """A trainer state or a console log of an earlier job names no time, but has that job's values."""
    end = superseded_from(segment.first for segment in later)
    if copy in later or any(_agree(copy, segment, end) for segment in later):
        return False
    return _agree(copy, original, end)


def _without_superseded(segment: Segment, later: list[Segment]) -> Segment | None:
    if not later:
        return segment
    parts = {}
    for name, each in segment.parts.items():
        end = superseded_from(_start_on_axis_of(name, segment, other) for other in later)
        if kept := [cut for part in each if len((cut := part.only(part.steps < end)).steps)]:
            parts[name] = kept
    training = [name for name in segment.training if name in parts]
    # An evaluation before the first step is all that a rerun leaves of the run before it.
    if not parts or (segment.training and not training):
        return None
    return replace(segment, parts=parts, training=training)


def _start_on_axis_of(name: str, segment: Segment, later: Segment) -> int:
    axis = next((glob for glob in segment.other_axes if names.matches(name, [glob])), None)
    on_axis = [other for other in later.parts if axis and names.matches(other, [axis])]
    if on_axis:
        return later.first_of(on_axis)
    # A job evaluates at the step that it starts from, before it trains the next.
    return min(later.first, later.first_of([name])) if name in later.parts else later.first
