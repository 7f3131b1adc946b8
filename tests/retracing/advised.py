"""Functions, the calls that a watch sees, and calls that it does not."""

from typing import NamedTuple


class Case(NamedTuple):
    definition: str
    seen: str
    unseen: str
    says: str | None = (
        None  # in the advice, where a line stands in the way; else the calls seen share a trace
    )


PRELUDE = """
import collections, functools, math, random, time, types
import keras

def data(*shape, dtype="float32"):
    return tf.constant((np.arange(math.prod(shape)).reshape(shape) % 7 + 1).astype(dtype))
"""


def f(parameters, *body, before="", options=""):
    return "\n".join(
        [before, f"@tf.function({options})", f"def f({parameters}):", *(f"    {b}" for b in body)]
    )


IMAGES = "f(data(4, 6, 3)); f(data(6, 8, 3))"
OTHER_IMAGES = """f(data(10, 4, 3)); f(data(1, 1, 3)); f(data(6, 6, 1)); f(data(2, 4, 6, 3))
f(data(4, 4, 3, dtype='float64'))"""
ROWS = "f(data(2, 3)); f(data(4, 3))"
OTHER_ROWS = """f(data(1, 3)); f(data(200, 3)); f(data(0, 3)); f(data(3, 5)); f(data(3))
f(data(2, 3, dtype='int32')); f(np.ones((5, 3)))"""
WHOLE = "f(data(1, 8, 8, 1), 2); f(data(1, 8, 8, 1), 3)"
OTHER_WHOLE = "f(data(2, 9, 9, 1), 4)" + "".join(
    f"; f(data(1, 8, 8, 1), {n})" for n in (1, 0, 2.5, -1, True, 2.0)
)
RATES = "f(data(32, 2), 0.1); f(data(32, 2), 0.01)"
OTHER_RATES = """f(data(7, 2), 0.5); f(data(32, 2), 3); f(data(32, 2, dtype='float64'), 0.1)
f(data(2), 0.9999999); f(data(32, 2), data(2)); f(2.0, 0.1); f(data(2, dtype='int32'), 2)
f(data(2, dtype='float16'), 0.1); f(data(2), True); f(data(2) * np.inf, 0.0); f(data(2), np.nan)"""
NET = """
keras.utils.set_random_seed(0)
L = keras.layers
features = [L.Conv1D(2, 2, activation="relu"), L.Dropout(0.5), L.GlobalAveragePooling1D()]
net = keras.Sequential([keras.Input((None, 3)), *features, L.Dense(1)])
"""
CLIPS = "f(data(2, 4, 3)); f(data(2, 5, 3))"
OTHER_CLIPS = "f(data(2, 9, 3)); f(data(1, 2, 3)); f(data(2, 11, 3))"

SHARED = {
    "elementwise": Case(f("x", "return tf.nn.relu(x * 2 - 3)"), ROWS, OTHER_ROWS),
    "dynamic resize": Case(
        f("x", "return tf.image.resize(x, tf.shape(x)[-3:-1] // 2)"), IMAGES, OTHER_IMAGES
    ),
    "steady axis is read": Case(f("x", "return x / x.shape[-1] + len(x.shape)"), ROWS, OTHER_ROWS),
    "grey where only the size varies": Case(
        f("x", "if x.shape[-1] == 1:", "    x = tf.image.grayscale_to_rgb(x)", "return x"),
        IMAGES,
        OTHER_IMAGES,
    ),
    "unused size": Case(f("x", "n, c = x.shape", "return tf.reshape(x, [-1, c])"), ROWS, OTHER_ROWS),
    "printed shape": Case(f("x", "print(f'tracing {x.shape}')", "return -x"), ROWS, OTHER_ROWS),
    "rate": Case(f("x, lr", "return x - lr * x"), RATES, OTHER_RATES),
    "clipped": Case(f("x, top", "return tf.maximum(tf.clip_by_value(x, 0.0, top), top)"), RATES, OTHER_RATES),
    "cast": Case(f("x, n", "return x * 0.9 ** tf.cast(n, tf.float32)"), WHOLE, OTHER_WHOLE),
    "int beside floats": Case(f("x, n", "return x * n"), WHOLE, OTHER_WHOLE),
    "slice": Case(f("x, n", "return x[:, :n]"), WHOLE, OTHER_WHOLE),
    "top k": Case(f("x, k", "return tf.math.top_k(x[..., 0], k).values"), WHOLE, OTHER_WHOLE),
    "tf.range": Case(f("x, n", "for _ in tf.range(n):", "    x = x * 2", "return x"), WHOLE, OTHER_WHOLE),
    "number in a loop": Case(
        f("x, lr", "for _ in range(3):", "    x = x * lr", "return x"), RATES, OTHER_RATES
    ),
    "helper": Case(
        f("x", "return g(x, 2)", before="def g(y, k): return tf.reduce_sum(y, 0) * k"), ROWS, OTHER_ROWS
    ),
    "lambda": Case("g, f = lambda x: x.shape[0], tf.function(lambda x: x + 1)", ROWS, OTHER_ROWS),
    "partial": Case("def g(k, x): return x * k\nf = tf.function(functools.partial(g, 2))", ROWS, OTHER_ROWS),
    "flag": Case(
        f("x, training=False, *, k=1", "return x * 2 if training else x + k"),
        ROWS,
        "f(data(5, 3), True); f(x=data(6, 3), k=2); f(data(6, 3), training=tf.constant(True))",
    ),
    "dict": Case(
        f("batch", "return {key: value * 2 for key, value in batch.items()}"),
        "f({'a': data(2), 'b': data(1)}); f({'a': data(3), 'b': data(1)})",
        "f({'a': data(9), 'b': data(4)}); f({'c': data(2)}); f({'a': 3}); f({})",
    ),
    "named tuple": Case(
        f("p", "return p.a * p.b", before="P = collections.namedtuple('P', 'a b')"),
        "f(P(data(2), 0.5)); f(P(data(3), 0.25))",
        "f(P(data(7), 3)); f(P(data(2), data(2)))",
    ),
    "stars": Case(
        f("*xs, **named", "return xs[0] + named['y']"),
        "f(data(2), y=data(2)); f(data(3), y=data(3))",
        "f(data(4), data(1), y=data(1)); f(1, y=2)",
    ),
    "tensor condition": Case(
        f("x", "if tf.reduce_sum(x) > 30:", "    return x", "return -x"), ROWS, OTHER_ROWS
    ),
    "map": Case(f("x", "return tf.map_fn(lambda row: row * 2, x)"), ROWS, OTHER_ROWS),
    "variable": Case(
        f("x, lr", "return v.assign_add(lr * tf.reduce_sum(x))", before="v = tf.Variable(0.0)"),
        RATES,
        OTHER_RATES,
    ),
    "keras": Case(f("x", "return net(x, training=True)", before=NET), CLIPS, OTHER_CLIPS),
    "keras as an argument": Case(
        f("model, x", "return model(x)", before=NET),
        "f(net, data(2, 4, 3)); f(net, data(2, 5, 3))",
        "f(net, data(2, 8, 3)); f(lambda x: x * x.shape[1], data(2, 8, 3))\n"
        "f(L.Lambda(lambda x: x * x.shape[1]), data(2, 8, 3))",
    ),
    "training step": Case(
        f(
            "x",
            "with tf.GradientTape() as tape:",
            "    loss = mse(tf.reduce_mean(x, [1, 2])[:, None], net(x, training=True))",
            "weights = net.trainable_variables",
            "adam.apply_gradients(zip(tape.gradient(loss, weights), weights))",
            "return loss",
            before=NET + "adam, mse = keras.optimizers.Adam(), keras.losses.MeanSquaredError()",
        ),
        CLIPS,
        OTHER_CLIPS,
    ),
    "method": Case(
        "class Net(tf.Module):\n    k = 2\n    @tf.function\n    def __call__(self, x): return x * self.k\n"
        "class Other(Net):\n    k = property(lambda self: random.Random(1).random())\nf = Net()",
        ROWS,
        OTHER_ROWS + "; Other()(data(5, 3))",
    ),
    "global that changes later": Case(
        f("x", "return x * scale", before="scale = 2"), ROWS, "scale = 3; f(data(8, 3)); f(data(2, 3))"
    ),
    "alias": Case(f("x", "return x + 1") + "\ng = f", ROWS.replace("f(", "g("), OTHER_ROWS),
    "weighted infinity": Case(f("x, w", "return 1 + w * x"), RATES, OTHER_RATES),
    "position": Case(f("x, n", "return x[0, n], tf.range(n)"), WHOLE, OTHER_WHOLE),
    "repeated pool, rewritten": Case(
        f(
            "x, times",
            "for _ in tf.range(times):",
            "    tf.autograph.experimental.set_loop_options("
            "shape_invariants=[(x, tf.TensorShape([None] * 4))])",
            "    x = tf.nn.max_pool2d(x, 2, 2, 'SAME')",
            "return x",
        ),
        WHOLE,
        OTHER_WHOLE,
    ),
    "nested, rewritten": Case(
        f("x", "return g.python_function(x)", before="g = tf.function(lambda x: x + 1)"), ROWS, OTHER_ROWS
    ),
    "variables of a module": Case(
        f(
            "x, lr",
            "return m.d['a'].assign_sub(lr * tf.reduce_sum(x))",
            before="m = tf.Module()\nm.d = {'a': tf.Variable(1.0)}",
        ),
        RATES,
        OTHER_RATES,
    ),
    "inside another function": Case(
        f("x", "return x * 2"), ROWS, "tf.function(lambda x: f(x).shape[0] or -1)(data(9, 3))"
    ),
}

BLOCKED = {
    "halved": Case(
        f("x", "h, w = x.shape[:2]", "return tf.image.resize(x, (h//2, w//2))"),
        IMAGES,
        OTHER_IMAGES,
        "h, w = x.shape[:2]",
    ),
    "decay": Case(
        f("loss, epoch", "return loss * 0.9 ** epoch"), WHOLE, OTHER_WHOLE, "needs epoch as a Python number"
    ),
    "window": Case(
        f("x, k", "return tf.nn.avg_pool2d(x, k, 1, 'SAME')"),
        WHOLE,
        OTHER_WHOLE,
        "tf.nn.avg_pool2d is not known",
    ),
    "repeated pool": Case(
        f("x, times", "for _ in range(times):", "    x = tf.nn.max_pool2d(x, 2, 2, 'SAME')", "return x"),
        WHOLE,
        OTHER_WHOLE,
        "for _ in range(times):",
    ),
    "grey": Case(
        f("x", "if x.shape[-1] == 1:", "    x = tf.image.grayscale_to_rgb(x)", "return x"),
        "f(data(4, 6, 1)); f(data(6, 8, 3))",
        OTHER_IMAGES,
        "Read tf.shape(x)[2]",
    ),
    "branch never seen": Case(
        f("x", "if (x.shape[0] or 0) > 100:", "    return x[:100]", "return x"), ROWS, OTHER_ROWS, "> 100"
    ),
    "len": Case(f("x", "return tf.reduce_sum(x) / len(x)"), ROWS, OTHER_ROWS, "len(x)"),
    "derived shape": Case(
        f("x", "y = tf.transpose(x)", "return y * int(y.shape[-1] == 1)"),
        ROWS,
        OTHER_ROWS,
        "static shape of y",
    ),
    "kept in a list": Case(
        f("x", "kept = []", "kept.append(x)", "return kept[0].get_shape().as_list()[0]"),
        ROWS,
        OTHER_ROWS,
        "get_shape",
    ),
    "carried round a loop": Case(
        f(
            "x",
            "a = b = tf.ones([1])",
            "for _ in range(3):",
            "    n = a.shape[0]",
            "    a = b",
            "    b = x",
            "return n",
        ),
        ROWS,
        OTHER_ROWS,
        "n = a.shape[0]",
    ),
    "shape in a helper": Case(
        f("x", "return g(x)", before="def g(y): return y.shape[0] == 2"), ROWS, OTHER_ROWS, "def g(y)"
    ),
    "shape in a decorator": Case(
        "def checked(g):\n    @functools.wraps(g)\n"
        "    def wrapper(*a):\n        return g(*a) if a[0].shape[0] else 0\n    return wrapper\n"
        "@tf.function\n@checked\ndef f(x): return x",
        ROWS,
        OTHER_ROWS,
        "if a[0].shape[0]",
    ),
    "shape in a layer": Case(
        f(
            "x",
            "return net(x)",
            before="class Own(keras.layers.Layer):\n    def call(self, x): return x * int(x.shape[1] == 4)"
            "\nnet = keras.Sequential([Own()])",
        ),
        CLIPS,
        OTHER_CLIPS,
        "x.shape[1] == 4",
    ),
    "is None": Case(f("x", "return x if x.shape[0] is None else -x"), ROWS, OTHER_ROWS, "is None"),
    "tensor as text": Case(f("x", "return f'{x}'"), ROWS, OTHER_ROWS, "static shape of x"),
    "squeezed": Case(f("x", "return tf.squeeze(x)"), ROWS, OTHER_ROWS, "its `axis`"),
    "getattr": Case(f("x", "return getattr(x, 'shape')[0] is None"), ROWS, OTHER_ROWS, "uses getattr"),
    "unstacked": Case(f("x", "return tf.add_n(tf.unstack(x))"), ROWS, OTHER_ROWS, "static shape of x"),
    "caught": Case(
        f("x", "try:", "    return x * x.shape[0]", "except Exception:", "    return x"),
        ROWS,
        OTHER_ROWS,
        "try:",
    ),
    "one minus": Case(f("x, a", "return x * (1 - a)"), RATES, OTHER_RATES, "1 - a"),
    "number decides": Case(f("x, a", "return x if a > 0.05 else -x"), RATES, OTHER_RATES, "tf.where"),
    "type of the number": Case(
        f("x, a", "return x * a if isinstance(a, float) else x"), RATES, OTHER_RATES, "isinstance"
    ),
    "repeated list": Case(f("x, n", "return tf.split(x, 2, 1) * n"), WHOLE, OTHER_WHOLE, "needs n"),
    "list index": Case(f("x, n", "return x * [1, 2, 3, 4, 5][n]"), WHOLE, OTHER_WHOLE, "tf.stack"),
    "formatted": Case(f("x, n", "return f'{n}'"), WHOLE, OTHER_WHOLE, "needs n"),
    "returned": Case(f("x, n", "return x * n, n"), WHOLE, OTHER_WHOLE, "n "),
    "numpy operand": Case(f("x, a", "return np.ones(2) * a"), RATES, OTHER_RATES, "needs a"),
    "counter": Case(
        f("x", "seen.append(1)", "return x * len(seen)", before="seen = []"), ROWS, OTHER_ROWS, "Python state"
    ),
    "python random": Case(
        f("x", "return x * random.random()", before="random.seed(0)"), ROWS, OTHER_ROWS, "random.random"
    ),
    "tensorflow random": Case(
        f("x", "return x + tf.random.normal([], seed=1)", before="tf.random.set_seed(0)"),
        ROWS,
        OTHER_ROWS,
        "stateless",
    ),
    "changing attribute": Case(
        f("x", "return x * box.k", before="box = types.SimpleNamespace(k=2)"),
        "f(data(2)); box.k = 3; f(data(3))",
        "box.k = 4; f(data(4))",
        "reads box.k, which changed",
    ),
    "nested": Case(
        f("x", "return g(x)", before="g = tf.function(lambda x: x + 1)"),
        ROWS,
        OTHER_ROWS,
        "another tf.function",
    ),
}
