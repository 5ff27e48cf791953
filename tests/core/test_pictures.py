import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mxfleet.core.values import pictures


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("png", "RGB", {}),
        ("gif", "P", {}),
        ("jpeg", "RGB", {"comment": b"\xff\xc0" * 9}),
        ("jpeg", "RGB", {"progressive": True}),
        ("webp", "RGB", {}),
        ("webp", "RGB", {"lossless": True}),
        ("webp", "RGBA", {}),
    ],
)
def test_the_header_gives_the_type_and_dimensions(kind, mode, options):
    saved = io.BytesIO()
    Image.new(mode, (301, 17)).save(saved, kind, **options)
    assert pictures.media_type(saved.getvalue()) == f"image/{kind}"
    assert pictures.dimensions(saved.getvalue()) == (301, 17)


STARTS = [b"", b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF89a", b"RIFF....WEBPVP8"]


@given(st.sampled_from(STARTS), st.binary(max_size=40))
def test_a_broken_header_raises_nothing(start, rest):
    size = pictures.dimensions(start + rest)
    assert size is None or min(size) >= 0
