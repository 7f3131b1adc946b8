"""The truth that batches are held to: plain TensorFlow on each item alone."""

import numpy as np


def assert_equal_to_alone(results, truths):
    """To 1e-5 of each output's largest value. One item's mean may cancel to next to nothing."""
    for result, truth in zip(results, truths, strict=True):
        assert result.error is None, result.error
        for name, found in result.outputs.items():
            wanted = np.asarray(truth[name])
            wanted = wanted[0] if wanted.ndim > found.ndim and len(wanted) == 1 else wanted
            assert found.shape == wanted.shape, name
            largest = max(np.abs(np.asarray(each[name], float)).max(initial=0) for each in truths)
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * largest, err_msg=name)


def run_in_one_batch(model, items):
    """The results, or else the note that says why the items did not run together."""
    run, calls = model.run(items, batch=len(items), progress=False), model.stats.calls
    results = list(run)
    if run.summary.notes:
        return results, run.summary.notes[0]
    assert run.summary.batches == 1, f"{model.stats.calls - calls} calls"
    return results, None
