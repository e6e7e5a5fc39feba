import pytest
import torch

from persunravel import persistence
from persunravel._runtime.module import HostLayer

SETTINGS = {
    "DistanceToMeasure": {"bounds": (0, 1)},
    "FarthestPoints": {"size": 2},
    "KernelDensity": {"bounds": (0, 1), "bandwidths": 0.1},
    "RadialFiltration": {"centres": [(0, 0)]},
    "Subsample": {"count": 1, "size": 2},
}
LAYERS = [
    name
    for name in persistence.__all__
    if isinstance(found := getattr(persistence, name), type) and issubclass(found, torch.nn.Module)
]


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("name", LAYERS)
def test_no_layer_can_be_traced(name):
    layer = getattr(persistence, name)(**SETTINGS.get(name, {}))
    assert isinstance(layer, HostLayer)
    for traced in (layer, torch.nn.Sequential(layer), lambda x: layer(2 * x)):
        with pytest.raises(RuntimeError, match=f"cannot record {name}"):
            torch.jit.trace(traced, torch.rand(2, 12, 2))
