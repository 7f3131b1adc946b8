"""Library code that is known to compute the same under an open shape, and to keep no Python state."""

import builtins
import math
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.retracing.body.values import DATA, TAPE, TENSOR, Fact, Several

_GIVE_A_TENSOR = {
    "": """argsort as_string batch_to_space bitcast boolean_mask broadcast_to cast clip_by_norm clip_by_value
        complex concat constant convert_to_tensor einsum ensure_shape expand_dims eye fill gather gather_nd
        identity linspace norm one_hot ones ones_like pad range rank repeat reshape reverse roll
        saturate_cast scatter_nd searchsorted sequence_mask shape size slice sort space_to_batch squeeze stack
        stop_gradient strided_slice tensor_scatter_nd_add tensor_scatter_nd_update tensordot tile transpose
        where zeros zeros_like""",
    "math.": """abs acos add add_n angle argmax argmin asin atan atan2 bincount ceil conj cos cosh
        count_nonzero cumprod cumsum divide divide_no_nan equal erf exp expm1 floor floordiv floormod greater
        greater_equal imag is_finite is_inf is_nan l2_normalize less less_equal lgamma log log1p log_sigmoid
        logical_and logical_not logical_or maximum minimum multiply negative not_equal pow real reciprocal
        reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod reduce_std
        reduce_sum reduce_variance round rsqrt segment_mean segment_sum sigmoid sign sin sinh softplus sqrt
        square squared_difference subtract tan tanh truediv unsorted_segment_sum""",
    "linalg.": """band_part cholesky det diag diag_part global_norm inv matmul matrix_transpose matvec solve
        trace""",
    "nn.": """avg_pool avg_pool1d avg_pool2d avg_pool3d batch_normalization bias_add conv1d conv2d
        conv2d_transpose conv3d depth_to_space depthwise_conv2d elu embedding_lookup gelu l2_loss leaky_relu
        log_softmax max_pool max_pool1d max_pool2d max_pool3d relu relu6 selu separable_conv2d
        sigmoid_cross_entropy_with_logits silu softmax softmax_cross_entropy_with_logits space_to_depth
        sparse_softmax_cross_entropy_with_logits""",
    "image.": """adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_saturation
        convert_image_dtype crop_and_resize crop_to_bounding_box extract_patches flip_left_right flip_up_down
        grayscale_to_rgb hsv_to_rgb non_max_suppression pad_to_bounding_box per_image_standardization psnr
        resize resize_with_crop_or_pad resize_with_pad rgb_to_grayscale rgb_to_hsv rot90 sobel_edges
        total_variation transpose""",
    "signal.": "fft fft2d frame hann_window ifft ifft2d linear_to_mel_weight_matrix stft",
    "strings.": "join length lower reduce_join regex_replace strip to_number upper",
    "random.": "stateless_normal stateless_uniform",
}
_GIVE_SEVERAL = "split meshgrid unique nn.moments math.top_k image.image_gradients"
_GIVE_DATA = """print name_scope device control_dependencies clip_by_global_norm is_tensor cond map_fn
    while_loop TensorShape autograph.experimental.set_loop_options"""

# Parameters that take a tensor for a Python number, with their positions.
_OPERANDS = {
    "x y": """math.add math.subtract math.multiply math.divide math.truediv math.pow math.maximum math.minimum
        math.greater math.greater_equal math.less math.less_equal math.equal math.not_equal math.floordiv
        math.floormod math.squared_difference""",
    "t clip_value_min clip_value_max": "clip_by_value",
    "_ x y": "where",
}
_COUNTS = {
    "start limit delta": "range",
    "shape": "zeros ones",
    "dims": "fill",
    "_ shape": "reshape broadcast_to",
    "_ multiples": "tile",
    "_ paddings": "pad",
    "_ size": "image.resize",
    "_ k": "math.top_k",
    "_ depth": "one_hot",
    "_ shift": "roll",
    "_ indices": "gather",
}

_PLAIN_FUNCTIONS = {
    builtins: "abs all any bool float int isinstance max min pow round sum",
    math: "ceil cos exp floor log log10 log2 pow prod sin sqrt tan",
    np: "arange array asarray cos exp eye float32 float64 int32 int64 linspace log ones prod sin sqrt zeros",
}

_LAYERS = """Activation Add Average AveragePooling1D AveragePooling2D AveragePooling3D BatchNormalization
    Concatenate Conv1D Conv1DTranspose Conv2D Conv2DTranspose Conv3D Cropping1D Cropping2D Dense
    DepthwiseConv2D ELU Embedding Flatten GRU GlobalAveragePooling1D GlobalAveragePooling2D
    GlobalAveragePooling3D GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D Identity InputLayer LSTM
    LayerNormalization LeakyReLU MaxPooling1D MaxPooling2D MaxPooling3D Maximum MultiHeadAttention Multiply
    Normalization PReLU Permute ReLU Rescaling Reshape Resizing SeparableConv2D SimpleRNN Softmax Subtract
    UpSampling1D UpSampling2D UpSampling3D ZeroPadding1D ZeroPadding2D ZeroPadding3D""".split()
_DROP_AT_RANDOM = ("dropout", "recurrent_dropout", "_dropout")


@dataclass(frozen=True)
class Known:
    result: Fact
    operands: tuple[str, ...] = ()  # parameters that all get one dtype; "_" stands for any other
    counts: tuple[str, ...] = ()  # parameters that take int32 sizes or positions
    converts: bool = False  # it makes a tensor of its first argument, by that argument's own type


def known(function: object) -> Known | None:
    if is_keras(function, "losses") or is_keras(function, "activations"):
        is_made_of_keras = not isinstance(function, type) and is_keras(getattr(function, "fn", function))
        return Known(TENSOR) if is_made_of_keras else None
    return _functions().get(id(function))


@cache
def _functions() -> dict[int, Known]:
    def ids(names: str, prefix: str = "", module: Any = tf) -> list[int]:
        return [id(attrgetter(prefix + name)(module)) for name in names.split()]

    table = {each: Known(TENSOR) for prefix, names in _GIVE_A_TENSOR.items() for each in ids(names, prefix)}
    table |= dict.fromkeys(ids(_GIVE_SEVERAL), Known(Several(TENSOR)))
    table |= dict.fromkeys(ids(_GIVE_DATA), Known(DATA))
    for module, names in _PLAIN_FUNCTIONS.items():
        table |= dict.fromkeys(ids(names, module=module), Known(DATA))
    for parameters, names in _OPERANDS.items():
        table |= dict.fromkeys(ids(names), Known(TENSOR, operands=tuple(parameters.split())))
    for parameters, names in _COUNTS.items():
        table |= {each: Known(table[each].result, counts=tuple(parameters.split())) for each in ids(names)}
    return table | {id(tf.cast): Known(TENSOR, converts=True), id(tf.GradientTape): Known(TAPE)}


def takes_functions(function: object) -> bool:
    return any(function is each for each in (tf.cond, tf.map_fn, tf.while_loop))


def is_keras(value: object, part: str = "") -> bool:
    """Whether it is one of Keras's own functions, or an instance of one of its own classes."""
    owner = value if type(value) is type(is_keras) else type(value)
    package, *rest = (owner.__module__ or "").split(".")
    return package in ("keras", "tf_keras") and (not part or part in rest)


def inherits_from_keras(value: object, name: str) -> bool:
    return any(
        cls.__name__ == name and cls.__module__.startswith(("keras.", "tf_keras."))
        for cls in type(value).__mro__
    )


def inner_layers(layer: Any) -> list[Any] | None:
    """What a Sequential or functional model is made of."""
    if type(layer).__name__ not in ("Sequential", "Functional"):
        return None
    return list(getattr(layer, "operations", None) or layer.layers)


def is_known_layer(layer: Any) -> bool:
    # Keras 2 draws from TensorFlow's random ops, whose streams begin again with each trace.
    name, is_keras_3 = type(layer).__name__, type(layer).__module__.startswith("keras.")
    if name == "Dropout":
        return is_keras_3 and layer.noise_shape is None
    callbacks = (getattr(layer, each, None) for each in ("activation", "activity_regularizer"))
    return (
        name in _LAYERS
        and all(callback is None or is_keras(callback) for callback in callbacks)
        and (is_keras_3 or not any(getattr(layer, each, 0) for each in _DROP_AT_RANDOM))
    )
