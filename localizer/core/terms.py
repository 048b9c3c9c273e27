"""Converts text to terms: identifiers and their words, stemmed and without stop words.

A term is stored as a 32-bit hash, so concurrent index builds need no shared vocabulary.
"""

import re
import threading
import zlib
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
lazy from importlib.metadata import distribution

import Stemmer

_ENGLISH_STOP_WORDS = """
    a about above again against also am an and any are aren as at be because been being below
    between both but by can cannot could couldn did didn do does doesn doing don down during each
    few for from further had has hasn have haven having he her here hers him his how however i if
    in into is isn it its itself just let ll may me might more most much must my myself no nor
    not now of on once only or other our ours out over own please quite re really same shall she
    should shouldn so some such than thank thanks that the their theirs them then there these
    they this those through to too under until up us ve very was wasn we were weren what when
    where whether which while who whom why will with won would wouldn yet you your yours
    actually even maybe perhaps probably seem seemed seems since something still though
"""
# Keywords that reports are often about (`class`, `import`, `null`) are not stop words.
_KEYWORDS = """
    const def elif else elseif elsif end endif extends fn fun func impl implements mut namespace
    new private protected pub public return self throws typedef using val var void
"""
STOP_WORDS = frozenset((_ENGLISH_STOP_WORDS + _KEYWORDS).split())
WORD_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")

_MAX_TOKEN_LENGTH = 100  # Longer tokens are data, such as base64.
_MAX_CACHE_SIZE = 500_000
_IDENTIFIER = re.compile(r"\w+")
_SEPARATORS_TO_SPACES = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "_(" else ord(" ")
    for byte in range(256)
)
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()  # A stemmer keeps state between calls.


def encode_utf8(text: str) -> bytes:
    """Encode `text`, replacing the lone surrogates that file names and JSON can contain."""
    return text.encode(errors="replace")


def hash_term(term: str) -> int:
    return zlib.crc32(encode_utf8(term))


def split_tokens(text: bytes) -> list[bytes]:
    """Split `text` into identifiers. The name in a call keeps its opening parenthesis."""
    return text.translate(_SEPARATORS_TO_SPACES).replace(b"(", b"( ").split()


def pack_text(text: str) -> bytes:
    """Return the terms of `text`, in order, as little-endian 32-bit ids."""
    return pack_terms(split_tokens(encode_utf8(text)))


def extract_word_terms(token: bytes) -> list[tuple[str, int]]:
    """Return (original word, term id) for each word of `token` that has a term."""
    return [
        (word, int.from_bytes(term.encode("latin-1"), "little"))
        for word in _split_words(token)
        if (term := _pack_word(word))
    ]


def is_noun_or_verb(token: bytes) -> bool:
    """Look `token` up in TextBlob's lexicon. An unknown word is probably a name, so a noun."""
    return token not in _load_other_words()


@cache
def _load_other_words() -> frozenset[bytes]:
    # Importing TextBlob would import NLTK and scipy.stats, which takes a second.
    lexicon = distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    return frozenset(re.findall(rb"\n(\w+) (?!NN|VB)", Path(str(lexicon)).read_bytes()))


def _split_words(token: bytes) -> list[str]:
    text = token.decode(errors="replace")
    if text.isalpha() and text.islower() and len(text) <= _MAX_TOKEN_LENGTH:
        return [text]
    words = []
    for identifier in _IDENTIFIER.findall(text):
        if len(identifier) <= _MAX_TOKEN_LENGTH and not identifier[0].isdigit():
            words += (parts := WORD_PART.findall(identifier))
            if parts != [identifier.strip("_")]:
                words.append(identifier)
    return words


@lru_cache(_MAX_CACHE_SIZE)
def _pack_word(word: str) -> str:
    normalized = word.replace("_", "").lower()
    if len(normalized) < 2 or normalized in STOP_WORDS:
        return ""
    with _stemmer_lock:
        return _pack_id(_stemmer.stemWord(normalized.encode()))


def _pack_use(token: bytes) -> str:
    """Return the id of `token` if it is a function call or a capitalized type name."""
    is_use = token.endswith(b"(") or token[:1].isupper()
    return _pack_id(token.removesuffix(b"(")) if is_use and len(token) > 2 else ""


def _pack_id(term: bytes) -> str:
    """Return the four bytes of the id as a `str`, which joins several times faster than `bytes`."""
    return zlib.crc32(term).to_bytes(4, "little").decode("latin-1")


class _TokenPacker(dict[bytes, str]):
    """Memoizes `pack` in a dict, so that a repeated token runs no Python code."""

    def __init__(self, pack: Callable[[bytes], str]) -> None:
        self._pack = pack

    def __missing__(self, token: bytes) -> str:
        if len(self) > _MAX_CACHE_SIZE:
            self.clear()
        packed = self[token] = self._pack(token)
        return packed

    def __call__(self, tokens: list[bytes]) -> bytes:
        return "".join(map(self.__getitem__, tokens)).encode("latin-1")


pack_terms = _TokenPacker(lambda token: "".join(map(_pack_word, _split_words(token))))
pack_uses = _TokenPacker(_pack_use)
