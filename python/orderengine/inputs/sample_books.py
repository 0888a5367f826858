"""Two generated books that share their letters and small words, but not their subjects or style."""

from __future__ import annotations

import random
import re

from .books import Book

_LENGTH = 30_000

_SHIPS_LOG = {
    "paragraph": "Day {digit}{digit}. {entry} {entry} {entry}|Day {digit}. {entry} {entry}",
    "entry": (
        "The wind was {strength} from the {point}, and we {handled} the {gear}."
        "|At {time} the {sailor} saw {sight} to the {point}."
        "|We made {digit}{digit} miles before {time}, with {weather} all the way."
        "|The {sailor} {handled} the {gear} while the {sailor} kept watch."
        "|There was {weather} until {time}, so we stood off from {sight}."
    ),
    "digit": "1|2|3|4|5|6|7|8|9",
    "strength": "light|fresh|strong|steady|bitter|rising|failing",
    "point": "north|south|east|west|north-east|south-west",
    "handled": "reefed|hoisted|mended|lowered|lashed|trimmed|cleared",
    "gear": "mainsail|jib|anchor|longboat|rigging|topsail|rudder|pumps",
    "time": "dawn|noon|dusk|midnight|first light|eight bells",
    "sailor": "captain|mate|bosun|cook|carpenter|pilot|boy|lookout",
    "sight": "a whale|a low island|a strange sail|the reef|a wreck|breakers|the cape|drifting ice",
    "weather": "thick fog|heavy rain|a long swell|clear sky|hail|thunder|a flat calm",
}

_COOKBOOK = {
    "paragraph": "To make {food} {dish}: {step} {step} {step}|For a {dish} with {food}: {step} {step}",
    "step": (
        "{cut} the {food} and put it in a {vessel} with {amount} of {seasoning}."
        "|Let it {cook} for {number} minutes, or until it is {state}."
        "|Add {amount} of {seasoning}, then stir in the {food}."
        "|When the {food} is {state}, take the {vessel} from the fire."
        "|{cut} some {food}, and leave it to {cook} with the {seasoning}."
    ),
    "cut": "Chop|Slice|Peel|Grate|Wash|Crush|Quarter",
    "food": "onion|carrot|apple|cabbage|chicken|barley|mushroom|potato|cheese|leek",
    "dish": "soup|pie|stew|pudding|tart|broth",
    "vessel": "pan|bowl|pot|deep dish|kettle|skillet",
    "amount": "a pinch|a spoonful|a cup|two ounces|a handful|plenty",
    "seasoning": "salt|pepper|butter|honey|vinegar|thyme|nutmeg|cream",
    "cook": "simmer|boil|bake|rest|brown|steam",
    "number": "five|ten|twelve|twenty|thirty|forty",
    "state": "tender|golden|thick|soft|crisp|cooked through",
}


def sample_books() -> tuple[Book, Book]:
    """A ship's log and a cookbook, the same on every machine."""
    return _generate("ship's log", _SHIPS_LOG, seed=1), _generate("cookbook", _COOKBOOK, seed=2)


def _generate(name: str, grammar: dict[str, str], seed: int) -> Book:
    draw = random.Random(seed).random  # the one method whose stream Python promises to keep

    def expand(symbol: str) -> str:
        choices = grammar[symbol].split("|")
        return re.sub(r"\{(\w+)\}", lambda match: expand(match[1]), choices[int(draw() * len(choices))])

    text = ""
    while len(text) < _LENGTH:
        text += expand("paragraph") + "\n"
    return Book(f"{name} (built in)", text[:_LENGTH], _LENGTH)
