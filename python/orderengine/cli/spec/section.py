"""A table of a TOML file, whose every complaint names the key."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ...inputs.errors import listed, suggestion
from ...inputs.text import open_text
from ..arguments import UsageError
from .keys import KEYS

_HINTS = {
    r"[“”‘’]": "use straight quotes",  # noqa: RUF001
    r'"[^"]*\\': "write a Windows path with / or in 'single quotes'",
    r"=\s*\d+,\d": "write decimals with a point, and lists in [brackets]",
    r"=\s*(True|False|TRUE|FALSE)": "write true and false in lower case",
    r"=\s*[^\W\d]": "put text in quotes",
}


def read_toml(path: Path) -> dict[str, Any]:
    with open_text(path, 10**7, "a spec is a short TOML file") as file:
        text = "".join(file.lines())
    try:
        return tomllib.loads(re.sub("(?<=[ =])\xa0+|\xa0+(?=[ =])", " ", text))
    except RecursionError:
        raise UsageError(f"'{path}' is not valid TOML: it is nested too deeply") from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        hint = next((f"; {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, line)), "")
        raise UsageError(f"'{path}' is not valid TOML: {error}{hint}") from None


class Section:
    """Its keys are known, and their values of the kind that `KEYS` asks for."""

    def __init__(
        self, values: Mapping[str, Any], name: str = "", kind: str | None = None, inherited: Collection[str] = ()
    ) -> None:
        """`kind` is its name in `KEYS`, if that is another. The keys `inherited` stand in the section of that name."""
        self._inherited = inherited
        self._values, self.name, self._kind = values, name, name if kind is None else kind
        keys = KEYS[self._kind]
        for key, value in values.items():
            if key not in keys:
                homes = [f"in [{home}]" if home else "above the first [section]" for home in KEYS if key in KEYS[home]]
                remedy = f"it belongs {homes[0]}" if homes else suggestion(key, keys)
                raise UsageError(f"the spec has the unknown key '{self.path(key)}'; {remedy}")
            if not keys[key].accepts(value):
                raise UsageError(f"{self.path(key)} is {_shown(value)}, but must be {keys[key].wanted}")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def path(self, key: str) -> str:
        return f"{self._kind if key in self._inherited else self.name}.{key}".lstrip(".")

    def section(self, name: str, values: Mapping[str, Any] | None = None) -> Section:
        kind = f"{self._kind}.{name}".lstrip(".")
        return Section(self.get(name, {}) if values is None else values, self.path(name), kind)

    def sections(self, name: str) -> dict[Any, Section]:
        """Those such as `[net.small]` by their names, with the keys of `[net]` as defaults; or `[net]` under None."""
        values = self.get(name, {})
        named = {key: each for key, each in values.items() if isinstance(each, dict) and key not in KEYS[name]}
        shared = {key: each for key, each in values.items() if key not in named}
        alone = Section(shared, name)
        return {
            key: Section(shared | own, f"{name}.{key}", name, shared.keys() - own) for key, own in named.items()
        } or {None: alone}

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)

    def several(self, key: str) -> list[Any]:
        """A list, or a single value as a list."""
        values = self.get(key, [])
        return values if isinstance(values, list) else [values]

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        word: str = self.get(key, default)
        if word.casefold() not in choices:
            raise UsageError(f"{self.path(key)} is '{word}'; {suggestion(word, choices)}")
        return word.casefold()

    def given(self, *keys: str) -> dict[str, Any]:
        """Those that are there, as keywords."""
        return {key: self._values[key] for key in keys if key in self._values}

    def allow_only(self, keys: Collection[str], context: str) -> None:
        for key in self._values:
            if key not in keys:
                remedy = f"[{self.name}] takes it too, so move it" if key in self._inherited else "remove it"
                raise UsageError(f"{self.path(key)} has no meaning {context}; {remedy}")


def _shown(value: object) -> str:
    """As in TOML, and cut short."""
    if isinstance(value, list):
        return f"[{listed([_shown(one) for one in value])}]"
    if isinstance(value, dict):
        return f"{{ {listed([f'{key} = {_shown(one)}' for key, one in value.items()])} }}"
    return f"'{value}'" if isinstance(value, str) else str(value).lower()
