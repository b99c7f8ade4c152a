"""From `model.name` to its network."""

from torch import Tensor, nn

from vqa_pipeline.models.ban import Ban
from vqa_pipeline.models.butd import Butd
from vqa_pipeline.models.counter import Counter
from vqa_pipeline.models.cross_memory import CrossMemoryModel
from vqa_pipeline.models.custom import CustomModel
from vqa_pipeline.models.joint import Joint
from vqa_pipeline.models.mfh import Mfh
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.models.rada import Rada
from vqa_pipeline.models.settings import ModelSettings, Sizes

NETWORKS: dict[str, type[Network]] = {
    "cross_memory": CrossMemoryModel,
    "mcan": CrossMemoryModel,
    "rada": Rada,
    "joint": Joint,
    "butd": Butd,
    "mfh": Mfh,
    "ban": Ban,
    "counter": Counter,
}


def build_network(
    settings: ModelSettings,
    sizes: Sizes,
    vectors: Tensor | None = None,
    own: type[nn.Module] | None = None,
) -> Network:
    """`vectors` start the word embedding, and `own` is the class of a user's model."""
    if own and vectors is not None:
        return CustomModel(settings, sizes, own, vectors)
    network = NETWORKS[settings.name](settings, sizes)
    for name, tensor in network.state_dict().items():
        if vectors is not None and name.startswith("embedding."):
            tensor.copy_(vectors)
    return network
