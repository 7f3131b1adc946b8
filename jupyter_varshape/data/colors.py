"""Between grey and colour, with and without alpha. Channels are last, and values keep their type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# ITU-R 601 luma in 16-bit fixed point, which is how Pillow rounds it.
LUMA_WEIGHTS = (19595, 38470, 7471)
LUMA_UNIT = 2**16


def recolored(
    pixels: NDArray[Any], channels: int, is_bgr: bool, white: float, is_premultiplied: bool
) -> NDArray[Any]:
    """A picture as 1 to 4 channels. An even number has alpha last; without it, the picture lies on white."""
    has_alpha, keeps_alpha = pixels.shape[-1] % 2 == 0, channels % 2 == 0
    colors, alpha = (pixels[..., :-1], pixels[..., -1:]) if has_alpha else (pixels, None)
    if alpha is not None and alpha.min() < white:
        if not keeps_alpha:
            colors = _on_white(pixels, white, is_premultiplied)
        elif is_premultiplied:
            colors = _as(pixels.dtype, np.minimum(colors / np.where(alpha, alpha, 1) * white, white))
    if channels <= 2 and colors.shape[-1] == 3:
        colors = _luma(colors)
    if channels == colors.shape[-1] and not is_bgr:
        return colors
    planes = [colors[..., index % colors.shape[-1]] for index in range(channels - keeps_alpha)]
    planes = planes[::-1] if is_bgr else planes
    if keeps_alpha:
        planes.append(np.full_like(planes[0], white) if alpha is None else alpha[..., 0])
    return np.stack(planes, axis=-1)


def _on_white(pixels: NDArray[Any], white: float, is_premultiplied: bool) -> NDArray[Any]:
    colors, alpha = pixels[..., :-1], pixels[..., -1:]
    if is_premultiplied:
        return _as(pixels.dtype, np.minimum(colors + (white - alpha.astype(float)), white))
    if pixels.dtype != np.uint8:
        return _as(pixels.dtype, white - (white - colors.astype(float)) * alpha / white)
    image = _as_image(pixels)
    page = Image.new(image.mode[:-1], image.size, "white")
    page.paste(image, mask=image)
    return np.asarray(page).reshape(colors.shape)


def _luma(rgb: NDArray[Any]) -> NDArray[Any]:
    if rgb.dtype == np.uint8:
        return np.asarray(_as_image(rgb).convert("L")).reshape(*rgb.shape[:-1], 1)
    return _as(rgb.dtype, rgb @ (np.array(LUMA_WEIGHTS)[:, np.newaxis] / LUMA_UNIT))


def _as_image(pixels: NDArray[Any]) -> Image.Image:
    return Image.fromarray(pixels.reshape(-1, *pixels.shape[-2:]))


def _as(dtype: np.dtype[Any], values: NDArray[Any]) -> NDArray[Any]:
    return (values if dtype.kind == "f" else np.floor(values + 0.5)).astype(dtype)
