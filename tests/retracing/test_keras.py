import numpy as np
import pytest

from jupyter_varshape.retracing import watch
from tests.retracing.conftest import prose


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return pytest.importorskip(request.param)


def small_model(keras, name="net"):
    model = keras.Sequential([keras.Input((None, 3)), keras.layers.Dense(1)], name=name)
    model.compile("sgd", "mse", jit_compile=False)
    return model


def data(length):
    return np.ones((2, length, 3), "float32")


def test_predict(keras):
    model, other = small_model(keras), small_model(keras, "other")
    with watch() as everything, watch(model) as w:
        for length in (4, 5, 6):
            model.predict(data(length), verbose=0)
        other.predict(data(4), verbose=0)
    assert w.traces == model.predict_function.experimental_get_tracing_count() == 2
    assert everything.traces == w.traces + other.predict_function.experimental_get_tracing_count()
    assert list(everything.events.reason) == ["first", "shape", "first"]
    assert w.events.cause[1].endswith("axis 1: 4 -> 5")
    assert w.events.function[1].startswith("net.predict")
    assert w.events.source[1] == "model.predict(data(length), verbose=0)"


def test_fit(keras):
    model, traced_steps = small_model(keras), []
    train_step = model.train_step
    model.train_step = lambda batch: traced_steps.append(1) or train_step(batch)
    with watch(model) as w:
        for length in (4, 5, 6):
            pair = data(length), data(length)[..., :1]
            model.fit(*pair, validation_data=pair, verbose=0)
    fit = w.events[w.events.function.str.match(r"net\.fit \((one_step_on_data|.*train_function)")]
    assert len(fit) == len(traced_steps)
    assert "axis 1: 4 -> 5" in fit.cause.iloc[-1]
    assert w.events.function.str.startswith("net.evaluate").any()
    assert "new function" not in set(w.events.reason)


def test_compiling_in_a_loop(keras):
    model = small_model(keras)
    with watch() as w:
        for _ in range(2):
            model.compile(jit_compile=False)
            model.predict(data(4), verbose=0)
    assert list(w.events.reason) == ["first", "new function"]
    assert "compile once" in prose(w.advice)


@pytest.mark.parametrize("how", ["built", "loaded"])
def test_model_made_anew_in_a_loop(keras, how, tmp_path):
    small_model(keras).save(path := str(tmp_path / "net.keras"))
    with watch() as w:
        for index in range(3):
            model = small_model(keras, f"net{index}") if how == "built" else keras.models.load_model(path)
            model.predict(data(4), verbose=0)
    assert list(w.events.reason) == ["first", "new instance", "new instance"]
    assert w.events.cause[1] == "a new Keras model instance, built or loaded anew"
    assert prose(w.advice).count("load it once") == 1
