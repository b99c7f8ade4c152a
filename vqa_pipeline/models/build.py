"""From `model.name` to its network."""

from pkgutil import resolve_name

from torch import Tensor, nn

from vqa_pipeline.models.custom import CustomModel
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.settings import ModelSettings, Sizes


def build_network(
    settings: ModelSettings,
    sizes: Sizes,
    vectors: Tensor | None = None,
    own: type[nn.Module] | None = None,
) -> Network:
    """`vectors` start the word embedding, and `own` is the class of a user's model."""
    if own and vectors is not None:
        return CustomModel(settings, sizes, own, vectors)
    network = resolve_name(f"{__package__}.{settings.declaration.network}")(settings, sizes)
    for name, tensor in network.state_dict().items():
        if vectors is not None and name.startswith("embedding.") and not sizes.state_width:
            tensor.copy_(vectors)
    return network
