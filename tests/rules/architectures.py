"""Small models of the kinds that people have, built as their authors build them."""

import keras
import tensorflow as tf
from keras import layers, ops


def image(channels=3):
    return keras.Input((None, None, channels), name="image")


def block(x, depth, strides=1, **options):
    x = layers.Conv2D(depth, 3, strides, padding="same", use_bias=False, **options)(x)
    return layers.ReLU()(layers.BatchNormalization()(x))


class ResizeTo(layers.Layer):
    def call(self, x, like):
        return tf.image.resize(x, tf.shape(like)[1:3])

    def compute_output_shape(self, x_shape, like_shape):
        return (*like_shape[:3], x_shape[3])


class Detections(layers.Layer):
    """Adds a grid of anchors to each level's boxes, and suppresses overlaps."""

    def call(self, levels):
        rows = tf.concat([self._rows(level, 8 << i) for i, level in enumerate(levels)], 1)
        boxes, scores = rows[..., :4], tf.sigmoid(rows[..., 4:])
        combined = tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 5, 10)
        best = tf.reduce_max(scores[0], 1)
        likely = tf.where(best > 0.3)[:, 0]
        candidates = tf.gather(boxes[0], likely)
        kept = tf.image.non_max_suppression(candidates, tf.gather(best, likely), 10)
        return combined.nmsed_boxes, combined.valid_detections, tf.gather(candidates, kept)

    @staticmethod
    def _rows(level, stride):
        n, h, w, _ = tf.unstack(tf.shape(level))
        ys, xs = (tf.range(tf.cast(size, tf.float32)) + 0.5 for size in (h, w))
        centres = tf.stack(tf.meshgrid(ys, xs, indexing="ij"), -1) * stride
        anchors = tf.reshape(tf.tile(centres[:, :, None], [1, 1, 3, 2]), [-1, 4])
        rows = tf.reshape(level, [n, -1, 6])
        return tf.concat([rows[..., :4] + anchors, rows[..., 4:]], -1)


def detector():
    x = inputs = image()
    maps = [x := block(x, 4, 2) for _ in range(5)]
    pyramid = [layers.Conv2D(4, 1)(maps[4])]
    for lateral in maps[3], maps[2]:
        pyramid.insert(0, layers.Add()([layers.UpSampling2D()(pyramid[0]), layers.Conv2D(4, 1)(lateral)]))
    head = layers.Conv2D(18, 3, padding="same")
    return keras.Model(inputs, Detections()([head(level) for level in pyramid]))


def segmenter():
    inputs = image()
    low = block(block(inputs, 4, 2), 4, 2)
    x = layers.SeparableConv2D(4, 3, padding="same", dilation_rate=2)(block(low, 4, 2))
    pooled = ResizeTo()(layers.GlobalAveragePooling2D(keepdims=True)(x), x)
    x = layers.Concatenate()([pooled, *(block(x, 2, dilation_rate=rate) for rate in (1, 6, 12))])
    x = layers.Concatenate()([layers.UpSampling2D(2, interpolation="bilinear")(x), low])
    return keras.Model(inputs, ResizeTo()(layers.Conv2D(3, 1)(x), inputs))


def encoder(x, **masks):
    normal = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(2, 4)(normal, normal, **masks)
    return x + layers.Dense(8)(layers.Dense(16, activation="gelu")(layers.LayerNormalization()(x)))


class ClassTokenAndPositions(layers.Layer):
    def build(self, shape):
        self.token, self.table = self.add_weight((1, 1, 8)), self.add_weight((1, 17, 8))

    def call(self, patches):
        return ops.concatenate([ops.tile(self.token, [ops.shape(patches)[0], 1, 1]), patches], 1) + self.table


def vision_transformer():
    inputs = image()
    patches = layers.Reshape((-1, 8))(layers.Conv2D(8, 8, 8)(inputs))
    return keras.Model(inputs, layers.Dense(3)(encoder(ClassTokenAndPositions()(patches))[:, 0]))


class Positions(layers.Layer):
    def __init__(self):
        super().__init__()
        self.table = layers.Embedding(40, 8)

    def call(self, x):
        return x + self.table(ops.arange(ops.shape(x)[1]))


def text_transformer():
    ids, mask = (keras.Input((None,), dtype="int32", name=name) for name in ("ids", "mask"))
    x = Positions()(layers.Embedding(10, 8)(ids))
    x = encoder(encoder(x, attention_mask=mask[:, None, :]), use_causal_mask=True)
    return keras.Model([ids, mask], [layers.Dense(10)(x), layers.Dense(2)(x[:, 0])])


def volume_unet():
    x = inputs = keras.Input((None, None, None, 1), name="volume")
    skips = []
    for _ in range(2):
        skips.append(layers.GroupNormalization(2)(layers.Conv3D(4, 3, padding="same")(x)))
        x = layers.MaxPooling3D()(skips[-1])
    x = layers.Concatenate()([layers.Conv3DTranspose(2, 2, 2)(x), skips[1]])
    x = layers.Concatenate()([layers.UpSampling3D()(x), skips[0]])
    return keras.Model(inputs, layers.Conv3D(2, 1, activation="softmax")(x))


def audio_tagger():
    inputs = keras.Input((None,), name="samples")
    mel = layers.MelSpectrogram(16, 4, 16, num_mel_bins=6)(inputs)
    real, _ = ops.stft(inputs, 16, 4, 16, center=False)
    x = layers.Conv1D(4, 3, padding="causal", dilation_rate=2)(layers.Permute((2, 1))(mel))
    x = layers.Bidirectional(layers.GRU(3, return_sequences=True))(layers.MaxPooling1D()(x))
    frames = layers.GlobalMaxPooling1D()(layers.Conv1D(2, 3)(real))
    return keras.Model(inputs, layers.Concatenate()([layers.LSTM(3)(x), frames]))


def masked_tagger():
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(
        layers.Embedding(10, 4, mask_zero=True)(ids)
    )
    x = layers.SimpleRNN(3, return_sequences=True)(layers.Attention()([x, x]))
    return keras.Model(ids, [layers.Dense(2)(x), layers.GlobalAveragePooling1D()(x)])


def video_classifier():
    inputs = keras.Input((None, 6, 6, 1), name="frames")
    x = layers.TimeDistributed(layers.Conv2D(2, 2))(inputs)
    x = layers.ConvLSTM2D(2, 2, return_sequences=True)(x)
    x = layers.Cropping3D((0, 1, 0))(layers.ZeroPadding3D((0, 0, 1))(x))
    return keras.Model(inputs, layers.GlobalAveragePooling3D()(x))


def augmented_classifier():
    x = inputs = image()
    for layer in (
        layers.Cropping2D(1),
        layers.Resizing(12, 10, crop_to_aspect_ratio=True),
        layers.CenterCrop(8, 8),
        layers.RandomFlip(),
        layers.Rescaling(1 / 255),
        layers.Conv2D(4, 3),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(2),
    ):
        x = layer(x)
    return keras.Model(inputs, x)
