"""Numbers, dicts and line prefixes as Python programs print them."""

from __future__ import annotations

import re

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf(?:inity)?)"
# NumPy 2 and torch print a value inside its type.
VALUE = rf"(?:(?:np\.\w+|tensor)\()?({_NUMBER})(?:(?:,[^()]{{0,80}})?\))?"
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NESTED = r"\[[^\[\]]*+\]|\{[^{}]*+\}"
_ITEM = re.compile(
    rf"""\s*(?:'([^']{{1,200}})'|"([^"]{{1,200}})"):\s*"""
    rf"""(?:(?:np\.\w+\(({_NUMBER})\)|tensor\(({_NUMBER})[^()]*\)|({_NUMBER}))|({_STRING})|{_NESTED}|\w+(?:\([^()]*\))?)\s*([,}}])"""
)
_QUOTED = re.compile(_NUMBER)
COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
RAY = re.compile(r"\s*\([\w.\[\] =-]{1,80} pid=\d+[^)]{0,60}\) ?")
BAR = re.compile(r"([^|\r]{0,60}?) *\d{1,3}%\|[^|]{0,400}\| *(\d{1,12})/(\d{1,12}) \[[^\]]{0,400}\]")
_BRACKETED = re.compile(r"\[[^\]]*\]|\([^)]*\)")
_SAMPLE_TEXT = re.compile(r"(?i)prompt|response|completion|answer|output|ground_truth|micro|['\"`]")
_PLAIN_WORD = re.compile(r"(?<!\S)[A-Za-z]?[a-z]+[,.:]?(?!\S)")


def is_log_prefix(prefix: str) -> bool:
    """Whether this is what a logger puts before a line, and not a sample's text or a traceback that quotes one."""
    prefix = BAR.sub("", prefix) if "%|" in prefix else prefix
    if len(prefix) > 200 or _SAMPLE_TEXT.search(prefix):
        return False
    return len(_PLAIN_WORD.findall(_BRACKETED.sub("", prefix))) <= 1


def whole_dict(text: str) -> dict[str, float | str] | None:
    """The numbers and strings of the dict that `text` starts with, or None if it is cut off or something else."""
    found: dict[str, float | str] = {}
    place = 1
    while item := _ITEM.match(text, place):
        name, number, string = item[1] or item[2], item[3] or item[4] or item[5], item[6]
        if number:
            found[name] = float(number)
        elif string:
            found[name] = float(string[1:-1]) if _QUOTED.fullmatch(string[1:-1]) else string[1:-1]
        if item[7] == "}":
            return found
        place = item.end()
    return None
