"""Numbers and lists as they appear in sentences."""

from __future__ import annotations

from collections.abc import Iterable


def number(value: float) -> str:
    return f"{value:.6g}"


def apart(a: float, b: float) -> tuple[str, str]:
    """Two numbers, with enough digits to tell them apart."""
    return (number(a), number(b)) if number(a) != number(b) else (repr(a), repr(b))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 6) -> str:
    texts = [str(item) for item in items]
    if len(texts) > most:
        return f"{', '.join(texts[:most])} and {len(texts) - most:,} more"
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def runs(values: Iterable[int]) -> list[tuple[int, int]]:
    """The unbroken stretches of `values`, each as its first and last."""
    found: list[tuple[int, int]] = []
    for value in sorted(set(values)):
        if found and value == found[-1][1] + 1:
            found[-1] = (found[-1][0], value)
        else:
            found.append((value, value))
    return found


def named(noun: str, values: Iterable[int]) -> str:
    """'sample 26', 'cells 0 and 1' or 'samples 16-23 and 40'."""
    stretches = runs(values)
    parts: list[str] = []
    for first, last in stretches:
        parts += [f"{first}-{last}"] if last - first > 1 else map(str, range(first, last + 1))
    single = len(stretches) == 1 and stretches[0][0] == stretches[0][1]
    return f"{noun}{'' if single else 's'} {listed(parts)}"


def span(noun: str, first: int, last: int) -> str:
    return f"{noun} {first}" if first == last else f"{noun}s {first}-{last}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
