"""Fourier transforms and spectrograms."""

from jupyter_varshape.rules.maps import SAME, Same, Window
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.tensor import Shape


def _axes(op: Op) -> int:
    return int(op.node.op[-2]) if op.node.op.endswith("D") else 1


@shape_rule("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D")
def complex_transform(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(_axes(op))
    op.reads_leading(0, _axes(op))
    return shape


@shape_rule("RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D")
def real_transform(op: Op) -> Shape:
    count, lengths = _axes(op), op.input(1).as_shape()
    shape = op.input(0).with_rank_at_least(count)
    op.reads_leading(0, count)
    halved = (*lengths[:-1], lengths[-1] // 2 + 1)
    taken, made = (halved, lengths) if op.node.op.startswith("I") else (lengths, halved)
    for size, least, length in zip(shape[-count:], taken, lengths, strict=True):
        if size != 0:
            op.require_at_least(size, least)
            op.require_at_least(length, 1)
    return (*shape[:-count], *made)


@shape_rule("AudioSpectrogram")
def spectrogram(op: Op) -> Shape:
    samples, channels = op.input(0).with_rank(2)
    window = op.attr("window_size")
    stride = op.attr("stride")
    frames = op.length((samples - window) // stride + 1)
    op.reads(0, [Window(window, stride, spare=stride - window, to=1), Same(to=0)])
    return channels, frames, (1 << (window - 1).bit_length()) // 2 + 1


@shape_rule("Mfcc")
def mfcc(op: Op) -> Shape:
    op.reads(0, [SAME, SAME])
    return (*op.input(0).with_rank(3)[:2], op.attr("dct_coefficient_count"))
