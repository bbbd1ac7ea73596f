"""Renders a picture as a PNG, for where an SVG may not be shown."""

from pathlib import Path

_ZOOM = 1.5  # so that text stays sharp on a dense screen
_WIDEST = 4000  # pixels; a larger picture is not enlarged


def as_png(svg: str, width: int) -> bytes:
    """The picture on white paper, in Matplotlib's fonts, since a server may have none."""
    try:
        import matplotlib
        import resvg_py
    except ImportError as error:
        advice = "a picture in a notebook needs algrad's extra `notebooks`"
        raise ImportError(f"{advice}: pip install resvg_py matplotlib") from error
    fonts = Path(matplotlib.get_data_path(), "fonts", "ttf").glob("DejaVuSans*.ttf")
    png: bytes = resvg_py.svg_to_bytes(
        svg,
        zoom=_ZOOM if width * _ZOOM < _WIDEST else 1.0,
        font_files=sorted(map(str, fonts)),
        monospace_family="DejaVu Sans Mono",
        sans_serif_family="DejaVu Sans",
    )
    return png
