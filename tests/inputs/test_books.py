"""Books as people save them, and the examples made from them."""

import codecs
import gzip
import hashlib
import os
import re
import tracemalloc
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from orderengine.inputs import books
from orderengine.inputs.books import Book, BookError, read_book
from orderengine.inputs.characters import character_task, characters_needed
from orderengine.inputs.sample_books import sample_books

TEXT = "\n".join(f"{line}: “Déjà vu,” said Zoë — a naïve café costs €3." for line in range(40))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my books").mkdir()
    return tmp_path / "my books" / "a book.txt"


def book_of(text):
    return Book("book", text, len(text))


def spell(task, tokens):
    return "".join(("?" + task.alphabet)[token] for token in tokens)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "saved_as", "form", "reported", "guessed"),
    [
        (b"", "utf-8", "NFC", "utf-8", False),
        (b"", "utf-8", "NFD", "utf-8", False),
        (codecs.BOM_UTF8, "utf-8", "NFC", "utf-8", False),
        (codecs.BOM_UTF16_LE, "utf-16-le", "NFC", "utf-16", False),
        (codecs.BOM_UTF16_BE, "utf-16-be", "NFD", "utf-16", False),
        (codecs.BOM_UTF32_LE, "utf-32-le", "NFC", "utf-32", False),
        (b"", "utf-16-le", "NFC", "utf-16-le", True),
        (b"", "utf-16-be", "NFC", "utf-16-be", True),
        (b"", "cp1252", "NFC", "windows-1252", True),
    ],
)
def test_one_book_however_it_is_saved(path, newline, mark, saved_as, form, reported, guessed):
    path.write_bytes(mark + unicodedata.normalize(form, TEXT + "\n").replace("\n", newline).encode(saved_as))
    assert read_book(path, keep=10_000) == Book(str(path), TEXT, len(TEXT), reported, guessed)


@pytest.mark.parametrize(("text", "encoding"), [("Μήνιν άειδε θεά", "cp1253"), ("道可道非常道", "gb18030")])
def test_a_named_encoding_is_used(path, text, encoding):
    path.write_text(text, encoding)
    assert read_book(path, keep=100, encoding=encoding) == Book(str(path), text, len(text), encoding, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line", ["Μῆνιν ἄειδε, θεά, Πηληϊάδεω Ἀχιλῆος", "道可道、非常道。名可名、非常名。𠀀"])
def test_greek_and_chinese_give_one_task(path, encoding, line):
    text = "\n".join([line] * 40)
    path.write_text(unicodedata.normalize("NFD", text), encoding, newline="\r\n")
    book = read_book(path, keep=10_000)
    assert (book.ending, book.encoding_guessed) == (text, False)
    assert set(character_task([book, book], 100).alphabet) == set(text)


@settings(max_examples=300)
@given(
    strategies.text(" \t\n\r\xa0\ufeff\u0301\u0323\u1100\u1161eéλὴ道𠀀*", max_size=60),
    strategies.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    strategies.integers(1, 12),
    strategies.integers(1, 12),
)
def test_any_text_in_any_chunks_reads_as_it_does_whole(tmp_path, monkeypatch, text, encoding, chunk, keep):
    monkeypatch.setattr(books, "_CHUNK", chunk)
    monkeypatch.setattr(books, "_LONGEST_LICENCE", 64)
    (tmp_path / "book").write_bytes((text := ("x" + text) * 4).encode(encoding))
    plain = re.sub("\r\n?", "\n", text).replace("\ufeff", "").replace("\xa0", " ")
    expected = re.sub("[ \t]+\n", "\n", unicodedata.normalize("NFC", plain)).strip()
    book = read_book(tmp_path / "book", keep=keep)
    assert (book.ending, book.length) == (expected[-keep:], len(expected))


PIECES = [codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE, b"a\0", b"\0a", b"\0\xd8"]
PIECES += [b"\r", b"\n", b" ", b"\x1a", b"\x81", b"\xc3", "é".encode(), b"text", b"PK\x03\x04"]
PIECES += [b"*** START OF THE PROJECT GUTENBERG ***", b"*** END OF THE PROJECT GUTENBERG"]


@settings(max_examples=500)
@given(
    strategies.lists(strategies.sampled_from(PIECES) | strategies.binary(max_size=3), max_size=12),
    strategies.sampled_from([None, None, None, "utf-8", "utf-16", "utf-32", "cp1252", "gb18030"]),
)
def test_any_bytes_give_a_book_or_a_refusal(tmp_path, pieces, encoding):
    (tmp_path / "book").write_bytes(b"".join(pieces))
    try:
        book = read_book(tmp_path / "book", keep=20, encoding=encoding)
    except BookError as error:
        assert re.match(r"'.*book' is (empty|binary|a )", str(error))  # noqa: PT017
    else:
        assert len(book.ending) == min(book.length, 20) > 0
        assert not re.search(r"[\0\r\ufeff]|\s\Z| \n", book.ending)


def test_a_named_encoding_has_no_fallback(path):
    path.write_text(TEXT, "cp1252")
    with pytest.raises(BookError, match="is not utf-8 text"):
        read_book(path, keep=100, encoding="utf-8")


@pytest.mark.parametrize("chunk", [7, 8, 9, 64])
def test_chunks_may_split_accents_line_ends_and_invisible_spaces(path, monkeypatch, chunk):
    monkeypatch.setattr(books, "_CHUNK", chunk)
    monkeypatch.setattr(books, "_LONGEST_LICENCE", 2)
    untidy = TEXT.replace("\n", " \t\n").replace("a naïve", "a\xa0naïve") + "\n" * 300
    path.write_text(unicodedata.normalize("NFD", untidy), "utf-8", newline="\r\n")
    book = read_book(path, keep=7)
    assert (book.ending, book.length) == (TEXT[-7:], len(TEXT))


def test_the_gutenberg_header_and_licence_are_dropped(path):
    mark = "*** {} OF THE PROJECT GUTENBERG EBOOK A TITLE ***"
    path.write_text(f"Title\n{mark.format('START')}\n\n{TEXT}\n\n{mark.format('END')}\nThe licence", "utf-8")
    assert read_book(path, keep=10_000).ending == TEXT


def test_a_pipe_is_read_even_when_its_encoding_is_guessed():
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(TEXT.encode("cp1252"))
    with os.fdopen(reader):
        assert read_book(f"/dev/fd/{reader}", keep=10_000).ending == TEXT


def test_memory_does_not_grow_with_the_book(path):
    line = b"the quick brown fox jumps over the lazy dog again\n"
    path.write_bytes(line * 800_000)
    tracemalloc.start()
    try:
        book = read_book(path, keep=characters_needed(2800))
        task = character_task([book, book], 2800)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (book.length, task.book_size) == (40_000_000 - 1, 2800 * 32)
    assert peak < 15_000_000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (codecs.BOM_UTF8 + b" \r\n\t\n", "is empty"),
        (b"%PDF-1.7\n" + TEXT.encode(), "is a PDF"),
        (gzip.compress(TEXT.encode()), "is a gzip archive"),
        (rb"{\rtf1\ansi a book}", "is an RTF document"),
        (bytes(5000), "is binary"),
        (np.random.default_rng(0).bytes(5000), "is binary"),
        (np.arange(5000, dtype=np.int16).tobytes(), "is binary"),
        (TEXT.encode() * 3 + bytes(10), "is binary"),
    ],
    ids=["empty", "blank", "pdf", "gzip", "rtf", "zeros", "noise", "numbers", "late zeros"],
)
def test_what_is_no_book_is_refused_by_name_and_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(BookError, match=f"a book.txt' {cause}"):
        read_book(path, keep=100)


def test_an_epub_is_named(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/epub+zip")
    with pytest.raises(BookError, match="is an EPUB"):
        read_book(path, keep=100)


def test_an_unreadable_book_is_named(path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(type(path), "open", refuse)  # no file mode would stop root
        with pytest.raises(BookError, match=r"cannot read '.*a book.txt': Permission denied"):
            read_book(path, keep=100)


def test_books_are_evened_out_and_their_tails_held_out():
    short, long = TEXT[:1000], TEXT.upper()
    task = character_task([book_of(short), book_of(long)], 1000)
    assert (task.book_size, task.trained_characters, len(task.data)) == (896, 888, 2 * 896)
    for index, text in enumerate([short, long]):
        known = "".join(char if char in task.alphabet else "?" for char in text)
        examples = slice(896 * index, 896 * (index + 1))
        padded = "?" * 8 + known[-988:-100] + "?" * 8
        assert spell(task, task.data.y[examples]) == padded[8:]
        assert [spell(task, row) for row in task.data.x[examples]] == [padded[k : k + 8] for k in range(896)]
        assert spell(task, task.held_out[index].y) == known[-100:]
        assert spell(task, task.held_out[index].x[0]) == known[-108:-100]


def test_windows_share_their_text():
    x = character_task(sample_books(), 100).data.x
    assert x.strides == (x.itemsize, x.itemsize)


def test_the_shortest_book():
    assert character_task([book_of(TEXT), book_of(TEXT[:500])], 100).book_size == 448
    with pytest.raises(BookError, match=r"too short.* 499 of the 500"):
        character_task([book_of(TEXT), book_of(TEXT[:499])], 100)


def test_characters_seen_once_or_only_when_held_out_are_rare():
    text = "λξ" * 200 + "ψ" + "λξ" * 295 + "ω" * 9
    task = character_task([book_of(text), book_of("λξ" * 500)], 1000)
    assert task.alphabet == "λξ"
    assert task.rare_shares == (10 / 988, 0)


def test_a_large_script_keeps_its_commonest_characters():
    script = "".join(map(chr, range(0x4E00, 0x4E00 + 1000)))
    text = script * 3 + script[-511:] * 10
    task = character_task([book_of(text)] * 2, 1000)
    assert task.alphabet == script[-511:]
    assert task.net.embedding == (512, 16)


def test_the_built_in_books_are_pinned():
    digest = hashlib.sha256("".join(book.ending for book in sample_books()).encode()).hexdigest()
    assert digest[:16] == "0d81d47ebd8e988c"
