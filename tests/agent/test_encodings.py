import pytest

from agent.files.encodings import decode


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("MSG = '在庫の表'\n", "utf-8"),
        ("# coding: shift_jis\nMSG = '在庫の表'\n", "shift_jis"),
        ("MSG = '在庫の表'\n", "shift_jis"),
        ("# -*- coding: latin-1 -*-\ngröße = 3\n", "latin-1"),
        ("# -*- coding: iso-8859-15 -*-\nprice = '3 €'\n", "iso8859-15"),
        ("# coding=cp1251\ngreeting = 'привет мир'\n", "cp1251"),
        ("// Größe des Puffers für die Übergabe, à côté\nint size = 3;\n", "cp1252"),
        ("name = 'café'\n", "cp1252"),
        ("// Très élevé, déjà vérifié où ça échoue\n", "cp1252"),
        ("// Velikost vyrovnávací paměti pro přenos řádků\n", "cp1250"),
        ("Write-Host 'größe'\r\n", "utf-16"),
        ("Write-Host 'größe'\r\n", "utf-32"),
    ],
)
def test_text_in_an_ordinary_encoding_is_read(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_the_encoding_even_of_a_damaged_file(encoding):
    assert decode("\ufeff$a = 1\r\n".encode(encoding) + b"\n") == "$a = 1\r\n\ufffd"


def test_a_binary_file_is_not_text():
    assert decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR") is None
