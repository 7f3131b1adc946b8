"""Which axes of an output lie over the input's space. Nothing here needs TensorFlow."""

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.geometry.placement import Placement
from jupyter_varshape.analysis.layout import SPATIAL
from jupyter_varshape.symbolic.expr import origins


def spatial_axes(analysis: Analysis, output: str) -> dict[int, Placement]:
    """An axis that is 1 long at every size is not spatial, and neither is a height without a width."""
    shape = analysis.outputs[output].shape or ()
    placed = {
        axis: place
        for axis, place in analysis.geometry.placements(output).items()
        if shape[axis] != 1 and all(origins(each) <= {"axis"} for each in (shape[axis], *place[2:]))
    }
    roles = {axis: analysis.inputs[place.input].roles[place.axis] for axis, place in placed.items()}
    has_a_side = len({"H", "W"}.intersection(roles.values())) == 1
    is_of_images = any({"H", "W"} <= set(analysis.inputs[place.input].roles) for place in placed.values())
    return {} if has_a_side and is_of_images else {a: placed[a] for a in placed if roles[a] in SPATIAL}
