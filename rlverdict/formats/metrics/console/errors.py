"""The errors that a console shows: tracebacks, and the lines by which a scheduler, a kernel or a library ends a job."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from rlverdict.formats.metrics.console.values import is_log_prefix

SIGNS = (b"Traceback (", b"ERROR", b"ailed", b"okenization", b"Exception ignored")
_RANK = re.compile(r"\s*(\[rank\d+\]:|\[default\d+\]:|\d+: ?(?=\[rank|Traceback|  File)) ?")
_FRAME = re.compile(r'(?:File "|^│ )([^"]*?)(?:", line \d+,|:\d+) in (\S+)')  # as Python prints it, or Rich
_RAISED = re.compile(
    r"(?:^|(?<=[\]:|] )|(?<=\d[ Z] )|(?<=\dZ ))((?:\w+\.)*\w*(?:Error|Exception|Interrupt)(?:\(\w+\))?(?:: .*|:?\s*$))"
    r"|^((?:\w+\.)*[A-Z][a-z]+[A-Z]\w*(?:: .*|$))"
)
_OUTERMOST = re.compile(r"<module>|_run_module_as_main|_bootstrap(_inner)?|_?main|run_\w+|train|fit")
_SANDBOX = re.compile(r"<(string|stdin)>|.*/tmp\w{6,}\.py|(.*/)?(solution|sandbox|submission)\w*\.py")
_SHUTDOWN = re.compile(r"__del__|.*(atexit|shutdown|teardown|cleanup|destroy_process_group|finalize).*")
_IGNORED = re.compile(r"Exception ignored|Error in atexit")
FATAL = re.compile(
    r"CANCELLED AT|oom[-_]kill|PBS: job killed|TERM_(?:RUN|MEM)LIMIT|srun: error: |OOMKilled|Fatal Python error"
    r"|CUDA (?:error: |out of memory)|OutOfMemoryError|No space left on device|Disk quota exceeded|terminate called"
    r"|collective operation timeout|NCCL (?:error|timeout)|ActorDiedError|RayActorError|actor died unexpectedly"
    r"|worker died or was killed|ChildFailedError|Error executing job with overrides|exits with return code = -?[1-9]"
    r"|(?:Killed|Segmentation fault|Bus error|Aborted|Terminated)(?: \(core dumped\))?(?=\s*$|  +\S)",
    re.MULTILINE,
)
_SIGNAL = re.compile(r"(.*(line \d+: +\d+|\[\d+\]\+?) +)?(Killed|Segmentation fault|Bus error|Aborted|Terminated)")
# What the other ranks and the launcher say after the first has gone, and what processes say as they shut down.
_ECHO = re.compile(
    r"ChildFailedError|NCCL|collective operation|[Cc]onnection (reset|closed|refused)|BrokenPipe|SignalException"
    r"|ActorDied|RayActorError|actor died|worker died|EngineDead|CalledProcessError|srun: error|terminate called"
    r"|Segmentation fault|Aborted|Terminated|Fatal Python error|Error executing job|exits with return code"
    r"|DistNetworkError|DistBackendError|ProcessExitedException|DataLoader worker"
)
_HANDLED = re.compile(r"(?i)retry|retrying|skipping|recover|falling back|will restart")
_COMPLAINT = re.compile(
    r"\bERROR\b|Inconsistent training and inference tokenization|[Tt]okenization mismatch"
    r"|(?i:(?:generat|rollout|request|reward|sampl|engine|tool call|episode)\w* (?:\S+ ){0,3}failed"
    r"|failed to (?:generate|sample|score|compute|get|connect|reach))"
)
_NUMBERS = re.compile(r"0x[0-9a-f]+|[0-9a-f-]{8,}|\d+")
_LONGEST_TRACEBACK, _LONGEST_LINE, _KEPT = 600, 2000, 20_000


class Printed(NamedTuple):
    line: int
    text: str
    kind: str  # equal for those that say the same thing
    place: int = 0  # of the progress bar
    is_fatal: bool = False  # unless the job goes on
    is_traceback: bool = False
    in_training: bool = False

    @property
    def is_echo(self) -> bool:
        return bool(_ECHO.search(self.text))


class Errors:
    def __init__(self) -> None:
        self.printed: deque[Printed] = deque(maxlen=_KEPT)
        self.latest: deque[Printed] = deque(maxlen=_KEPT)  # those since the last row
        self.counts: Counter[str] = Counter()
        self._frames: list[tuple[str, str]] = []
        self._open = self._opened_at = self._ignored_at = 0  # the ranks of a job print theirs into one another

    @property
    def is_waiting(self) -> bool:
        return self._open > 0

    def take(self, text: str, line: int, place: Callable[[], int]) -> None:
        text = (text[prefix.end() :] if (prefix := _RANK.match(text)) else text)[:_LONGEST_LINE]
        if "Traceback (most recent call last)" in text and "\\n" not in text:
            self._frames = self._frames if self._open else []
            self._open, self._opened_at = self._open + 1, line
        elif _IGNORED.search(text):
            self._ignored_at = line
        elif not self._open:
            if (found := _COMPLAINT.search(text)) and is_log_prefix(text[: found.start()].removesuffix(" ")):
                self._add(Printed(line, text.strip(), kind_of(text[found.start() :]), place()))
        elif frame := _FRAME.search(text):
            self._frames.append((frame[1], frame[2]))
        elif line - self._opened_at > _LONGEST_TRACEBACK:
            self._open = 0
        elif (raised := _RAISED.search(text)) and "RayTaskError" not in text:  # the actor's own traceback follows
            self._open -= 1
            self._raised(raised[1] or raised[2], line, place())

    def _raised(self, text: str, line: int, place: int) -> None:
        file, function = self._frames[0] if self._frames else ("", "")
        if self._opened_at - self._ignored_at in (1, 2) and self._ignored_at:
            return
        if any(_SHUTDOWN.fullmatch(name) for _, name in self._frames):
            return
        is_own = not all(_SANDBOX.fullmatch(path) for path, _ in self._frames)
        is_fatal = is_own and bool(_OUTERMOST.fullmatch(function) or FATAL.search(text))
        in_training = any("train" in f"{path.rpartition('/')[2]} {name}" for path, name in self._frames)
        kind = kind_of(f"{file.rpartition('/')[2]} {function} {text.partition(':')[0]}")
        if is_own:  # else it is what a sample's code printed
            self._add(Printed(line, text.strip(), kind, place, is_fatal, True, in_training))

    def _add(self, printed: Printed) -> None:
        self.printed.append(printed)
        self.latest.append(printed)
        self.counts[printed.kind] += 1


def kind_of(text: str) -> str:
    return _NUMBERS.sub("#", text)[:40]


def fatal_line(text: str, line: int) -> Printed | None:
    """Outside a traceback. A sample may speak of such things too, but not in a logger's voice."""
    if not (found := FATAL.search(text)) or _HANDLED.search(text) or text.lstrip().startswith(('"', "'", "{", "│")):
        return None
    is_a_word = found[0].startswith(("Killed", "Segm", "Bus", "Aborted", "Terminated"))
    if len(text) > _LONGEST_LINE or (is_a_word and not _SIGNAL.match(text.strip())):
        return None
    if re.search(r"(?i)\b(prompt|response|completion|answer)\b", text[: found.start()]):
        return None
    return Printed(line, text.strip(), kind_of(found[0]), is_fatal=True)
