"""What the reader asks where a file can be read in two ways, with the options that answer it."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from robustsurv.data.text import quoted
from robustsurv.errors import InputError
from robustsurv.wording import counted

# Options of the reader, under the keys that `read_cohort` takes.
Answer = Mapping[str, Any]

_FLAGS = {
    "categories": "--category",
    "numbers": "--number",
    "event_values": "--event-value",
    "competing_values": "--competing-value",
    "censor_values": "--censor-value",
    "skip_rows": "--skip-row",
    "keep_rows": "--keep-row",
    "ranges": "--range",
    "directory": "--dir",
}
_KEYWORDS = {flag: keyword for keyword, flag in _FLAGS.items()}
_SWITCHES = ("drop_incomplete", "drop_refused", "extrapolate")
# Text in double quotes is the user's own, and stays.
_ABOUT_A_FILE = re.compile(
    r""""[^"]*"|\b(?P<the>[Tt]he) file\b"""
    r"|(?<![\w-])(?P<flag>--[a-z]+(-[a-z]+)*)( (?P<value>\d[\d.e+]*(?<=\d)|'[^']*'|cp1252))?(?P<colon>:?)"
)

DATAFRAME = "the dataframe"


@dataclass(frozen=True)
class FileQuestion:
    """What was seen, and each way to read it. `column` is None for one about rows.

    The likeliest choice comes first, unless `ranked` says that nothing speaks for it.
    """

    column: str | None
    seen: str
    choices: Mapping[str, Answer]
    ranked: bool = True

    @property
    def likeliest(self) -> Answer:
        return next(iter(self.choices.values()), {}) if self.ranked else {}


class DoubtError(InputError):
    """A table that can be read in more than one way. It lists every doubt at once."""

    def __init__(self, source: Any, questions: Sequence[FileQuestion]) -> None:
        """`source` is a `Source` or a path. For a dataframe, `path` is None, and the answers are keywords."""
        self.path: Path | None = getattr(source, "path", source)
        self.questions, self.keywords = questions, getattr(source, "keywords", not self.path)
        super().__init__(self.path, questions)

    @property
    def likeliest(self) -> dict[str, Any]:
        """The likeliest choice of every question that has one, as keyword arguments."""
        return merged(question.likeliest for question in self.questions)

    def for_command_line(self) -> str:
        count = len(self.questions)
        reworded = partial(in_keywords, dataframe=not self.path)
        spell, word = (as_keywords, reworded) if self.keywords else (as_flags, str)
        lines = [f"{self.path or DATAFRAME}: {counted(count, 'question')} about how to read it."]
        for question in self.questions:
            lines += ["", word(question.seen)]
            lines += [
                f"  If {word(meaning)}:  {spell(answer)}" for meaning, answer in question.choices.items()
            ]
        if count > 1 and self.likeliest:
            unranked = [question.column for question in self.questions if not question.ranked]
            rest = f", with your own choice for {quoted(unranked)}" if unranked else ""
            lines += [
                "",
                f"If the first choice is right each time, add{rest}:",
                f"  {spell(self.likeliest)}",
            ]
        return "\n".join(lines)

    def __str__(self) -> str:
        if self.keywords:
            return self.for_command_line()
        keys = json.dumps(self.likeliest, ensure_ascii=False)
        as_keys = f"\n\nIn params.yaml or Python, the first choices are: {keys}" if self.likeliest else ""
        return self.for_command_line() + as_keys


def merged(answers: Iterable[Answer]) -> dict[str, Any]:
    """Several answers as one."""
    whole: dict[str, Any] = {}
    for answer in answers:
        for key, value in answer.items():
            if key == "recode":
                for column, changes in value.items():
                    whole.setdefault(key, {}).setdefault(column, {}).update(changes)
            elif isinstance(value, list):
                whole[key] = list(dict.fromkeys([*whole.get(key, ()), *value]))
            else:
                whole[key] = value
    return whole


def as_flag(keyword: str) -> str:
    return _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def as_flags(answer: Answer) -> str:
    """An answer as text to paste into a shell."""
    return " ".join(map(shlex.quote, _arguments(answer)))


def as_keywords(answer: Answer) -> str:
    """An answer as text to paste into a call."""
    return ", ".join(f"{key}={given!r}" for key, given in answer.items())


def in_keywords(text: str, dataframe: bool = True) -> str:
    """A sentence about a file and the command's flags, as one about keywords and, if so, a `dataframe`."""

    def reworded(found: re.Match[str]) -> str:
        if not found["flag"]:
            return f"{found['the']} dataframe" if found["the"] and dataframe else found[0]
        keyword = _KEYWORDS.get(found["flag"], found["flag"][2:].replace("-", "_"))
        if value := found["value"] or "True" * (keyword in _SWITCHES):
            return f"{keyword}={repr(value) if keyword == 'encoding' else value}{found['colon']}"
        return f"`{keyword}`{found['colon']}"

    return _ABOUT_A_FILE.sub(reworded, text)


def _arguments(answer: Answer) -> Iterator[str]:
    for key, given in answer.items():
        flag = as_flag(key)
        if key == "recode":
            for column, changes in given.items():
                for old, new in changes.items():
                    # A leading blank, which the reader ignores, keeps text from being taken for an option.
                    yield from (flag, *(" " * (t[:1] == "-" != t) + t for t in (column, old, new)))
        elif given is True:
            yield flag
        else:
            for value in map(str, given if isinstance(given, list) else [given]):
                yield from [f"{flag}={value}"] if value.startswith("-") else [flag, value]
