"""Bytes become the text that was saved."""

import codecs
import io

import pytest

from orderengine.inputs import text as text_module
from orderengine.inputs.errors import InputError
from orderengine.inputs.sample_books import sample_books
from orderengine.inputs.text import decoded, open_text

PROSE = sample_books()[0].ending[:3000]
NUMBERS = "".join(f"{row},{row * 7 % 13}.5,oak\n" for row in range(300))
TEXTS = {
    "plain": PROSE,
    "one accent": PROSE + "é" + PROSE,
    "an accent last": PROSE + "café",
    "one curly quote": PROSE + "\u2019s",
    "only accents": "àéîõüßÆØÅñç ÿœŠž " * 50,
    "valid UTF-8 at first": "É” " + PROSE + "é.",
    "tiny table": "x;é\n1;2",
    "tiny numbers": "1,0\n2,1\n",
    "an accent in the header": "a,b,°C\n" + NUMBERS,
    "an accent in the last row": NUMBERS + "1,2,érable\n",
    "currencies": "a;b\n" + "€1;£2\n" * 30,
    "no-break space": "a;b\n1\xa0000;2\n",
    "spec": '# é\ninit_seeds = 3\n[data]\npath = "a.csv"\n',
    "form feeds and Ctrl-Z": "Déjà\n\f" * 40 + "\x1a",
    "like UTF-7": "a,y\n1,+\n2,-\n+AGE-,~{<:Ky~}\n",
    "like a signature": "BM,ID3,MZ\n" + NUMBERS,
    "declares another": '<meta charset="koi8-r">\nDéjà vu\n' + PROSE,
}
SAVED = {
    "utf-8": (b"", "utf-8"),
    "utf-8 with a mark": (codecs.BOM_UTF8, "utf-8"),
    "utf-16 with a mark": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "utf-16-be with a mark": (codecs.BOM_UTF16_BE, "utf-16-be"),
    "utf-32 with a mark": (codecs.BOM_UTF32_BE, "utf-32-be"),
    "utf-16-le": (b"", "utf-16-le"),
    "utf-16-be": (b"", "utf-16-be"),
    "windows": (b"", "cp1252"),
}


def read(content):
    with decoded(io.BytesIO(content)) as text:
        return text.read(-1).removeprefix("\ufeff")


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_however_it_is_saved(name):
    found = {way: read(mark + TEXTS[name].encode(encoding)) for way, (mark, encoding) in SAVED.items()}
    assert found == dict.fromkeys(SAVED, TEXTS[name])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_the_first_accent_may_come_after_megabytes(encoding):
    saved = PROSE * 1100 + "café."
    assert read(saved.encode(encoding)) == saved


@pytest.mark.parametrize("offset", range(-3, 2))
@pytest.mark.parametrize("pieces", [1, 2, 3])
def test_a_piece_may_end_inside_a_character(monkeypatch, pieces, offset):
    monkeypatch.setattr(text_module, "_PIECE", 512)
    saved = PROSE[: 512 * pieces + offset] + "€" + PROSE
    assert read(saved.encode()) == saved


def test_a_file_over_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(b"1" * (10**6 + 1))
    with (
        pytest.raises(InputError, match="over the limit of 1 MB; split it"),
        open_text(tmp_path / "big", 10**6, "split it"),
    ):
        pass
