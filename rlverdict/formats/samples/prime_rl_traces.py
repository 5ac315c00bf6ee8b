"""prime-rl's episodes: rollouts/step_<N>/{train,eval}/{all,effective}/traces.jsonl."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import record_lines
from rlverdict.formats.samples.record_lines import Number
from rlverdict.formats.samples.sample import Origin, Sample, as_text, score, step_in
from rlverdict.store import Blob

_LIMITS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens", "context_length")


class _Node(msgspec.Struct):
    message: dict[str, Any] = {}
    sampled: bool = False


class _Call(msgspec.Struct):
    finish_reason: Any = None
    error: Any = None


class _Agent(msgspec.Struct):
    name: str | None = None
    trainable: bool = True


class _Trace(msgspec.Struct):
    nodes: list[_Node] = []
    calls: list[_Call] = []
    rewards: dict[str, Any] = {}
    errors: list[Any] = []  # of earlier attempts too
    ok: bool | None = None
    stop_condition: str | None = None
    agent: _Agent = msgspec.field(default_factory=_Agent)


class _Group(msgspec.Struct):
    id: str | int


class _Span(msgspec.Struct):
    start: Number
    end: Number


class _Work(msgspec.Struct):
    policy: _Span | None = None


class _Run(msgspec.Struct):
    work: _Work | None = None


class _Episode(msgspec.Struct):
    traces: list[_Trace]
    group: _Group | None = None
    run: _Run | None = None


def read(blob: Blob, reading: Reading) -> None:
    folders, step = blob.path.split("/")[-3:], step_in(blob.path, r"step_(\d{1,12})/")
    origin = Origin(blob.path, "all_traces" if "all" in folders else "traces", "eval" in folders)
    record_lines.read(blob, reading, origin, _Episode, lambda episode: _samples(episode, step))


def _samples(episode: _Episode, step: int | None) -> Iterator[Sample]:
    span = episode.run.work.policy if episode.run and episode.run.work else None
    for trace in episode.traces:
        first = next((place for place, node in enumerate(trace.nodes) if node.sampled), len(trace.nodes))
        parts = {name: _weighted(reward) for name, reward in trace.rewards.items() if reward is not None}
        prompt = as_text([node.message for node in trace.nodes[:first]]) or None
        reasons = [call.finish_reason for call in trace.calls if not call.error]
        role = f"{trace.agent.name} {prompt}" if len(episode.traces) > 1 else ""  # each agent has groups of its own
        yield Sample(
            step=step,
            prompt=prompt,
            completion="\n".join(_said(node) for node in trace.nodes if node.sampled) if trace.nodes[first:] else None,
            reward=sum(parts.values()) if parts else None,
            parts=parts,
            group=f"{episode.group.id}{role}" if episode.group else None,
            truncated=trace.stop_condition in _LIMITS or (reasons[-1] == "length" if reasons else None),
            removed=not trace.agent.trainable or (bool(trace.errors) if trace.ok is None else not trace.ok),
            oldest=span.start if span else None,
            newest=span.end if span else None,
        )


def _weighted(reward: object) -> float:
    return score(reward.get("score")) * score(reward.get("weight", 1)) if isinstance(reward, dict) else score(reward)


def _said(node: _Node) -> str:
    """A turn that only calls a tool is not empty."""
    calls = node.message.get("tool_calls")
    texts = (as_text(node.message.get("reasoning_content")), as_text(node.message), str(calls) if calls else None)
    return "\n".join(filter(None, texts))
