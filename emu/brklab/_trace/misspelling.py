"""Telling a mistyped setting from a title. To skip one as the other would change a verdict."""

import re
from difflib import SequenceMatcher

_SIZE = r"(0x[0-9a-f_]+|\d+)[a-z]{0,5}"
_VALUES = {
    "version": r"v?\d+",
    "segment": r"shar\w*|priv\w*",
    "limit": _SIZE,
    "offset": _SIZE,
    "regions": r"\d",
    "memory": r"dirt\w*|zero\w*",
    "base": r"0x\w+|\d{4,}|\d+[kmg]\w*",
    "sbrk": r"own|model",
    "target": r"\w*86|(arm|cortex)\S*",
    "array-size": _SIZE,
    "max-instructions": r"\d[\d_]*[kmg]?",
    "check": r"[a-z]+[-_][a-z_-]+",
}
_LONGEST_SETTING = 4


def _resembles(word: str, key: str) -> bool:
    shortened = len(word) >= 3 and key.startswith(word)
    return shortened or key in word or SequenceMatcher(None, word, key).ratio() >= 0.75


def intended_setting(line: str) -> str | None:
    """The setting that a line in lower case seems to be meant as."""
    words = [word.strip("\"'.") for word in re.split(r"[ :,=]+", line) if word]
    if words in (["shared"], ["private"]):
        return "segment"
    for key, values in _VALUES.items() if len(words) <= _LONGEST_SETTING else ():
        named = [word for word in words if _resembles(word, key)]
        valued = any(re.fullmatch(values, word) for word in words)
        if named and (valued or words == [key] or (len(words) == 2 and _is_typo(words[0], key))):
            return key
    return None


def _is_typo(word: str, key: str) -> bool:
    """Close enough to be sure of, whatever value follows."""
    return sorted(word) == sorted(key) or SequenceMatcher(None, word, key).ratio() > 0.85
