"""A table of a TOML file, whose every complaint names the key."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ...inputs.errors import suggestion
from ...inputs.text import open_text
from ..arguments import UsageError

_KINDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false", dict: "a table"}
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
    """`schema` lists the keys of every section, by its name; the top one's is empty."""

    def __init__(self, values: Mapping[str, Any], name: str, schema: Mapping[str, Collection[str]]) -> None:
        self._values, self._name, self._schema = values, name, schema
        for key in values:
            if key not in schema[name]:
                homes = [
                    f"in [{home}]" if home else "above the first [section]" for home in schema if key in schema[home]
                ]
                cure = f"it belongs {homes[0]}" if homes else suggestion(key, schema[name])
                raise UsageError(f"the spec has the unknown key '{self.path(key)}'; {cure}")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def path(self, key: str) -> str:
        return f"{self._name}.{key}" if self._name else key

    def section(self, name: str) -> Section:
        return Section(self.get(name, dict, default={}), self.path(name), self._schema)

    def get(self, key: str, *kinds: type, default: Any = None) -> Any:
        if key not in self._values:
            return default
        return self._checked(self._values[key], key, kinds)

    def several(self, key: str, *kinds: type) -> list[Any] | None:
        """A list, or a single value as a list."""
        if key not in self._values:
            return None
        values = self._values[key] if isinstance(self._values[key], list) else [self._values[key]]
        return [self._checked(value, key, kinds) for value in values]

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        word: str = self.get(key, str, default=default)
        if word.casefold() not in choices:
            raise UsageError(f"{self.path(key)} is '{word}'; {suggestion(word, choices)}")
        return word.casefold()

    def given(self, *keys: str) -> dict[str, Any]:
        """Those that are there, for a function that checks them itself."""
        return {key: self._values[key] for key in keys if key in self._values}

    def allow_only(self, keys: Collection[str], context: str) -> None:
        for key in self._values:
            if key not in keys:
                raise UsageError(f"{self.path(key)} has no meaning {context}; remove it")

    def _checked(self, value: Any, key: str, kinds: tuple[type, ...]) -> Any:
        if type(value) not in kinds and not (type(value) is int and float in kinds):
            wanted = " or ".join(_KINDS.get(kind, "a list") for kind in kinds)
            raise UsageError(f"{self.path(key)} is {value!r}, but must be {wanted}")
        return value
