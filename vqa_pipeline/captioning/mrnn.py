"""The multimodal RNN of "Image Description Method Based on Improved Multimodal Neural Network",
with its equation numbers. With a simple RNN and no CBAM it is the M-RNN of "Deep Captioning with
Multimodal Recurrent Neural Networks".

P is the number of pictures, C of captions, L their longest length, and N that of all their words.
"""

from typing import NamedTuple

from torch import Tensor, nn

from vqa_pipeline.captioning.picture_network import PictureNetwork
from vqa_pipeline.captioning.settings import LayerSettings
from vqa_pipeline.models.nn.kernels import Dropout, Linear, run_rnn
from vqa_pipeline.text.tokens import PAD

BOUNDARY = PAD  # the word before a caption's first, and after its last


class CaptionBatch(NamedTuple):
    pictures: Tensor  # what the picture network takes, once for all of a picture's captions
    words: Tensor  # [C, L], each starting with BOUNDARY
    places: Tensor  # [N] of the real words among the C x L
    owners: Tensor  # [N], the picture of each


class MultimodalRnn(nn.Module):
    def __init__(
        self, picture: PictureNetwork, recurrence: str, layers: LayerSettings, words: int
    ) -> None:
        super().__init__()
        self.picture, w, r = picture, layers.second_embedding, layers.recurrent
        self.embedding = nn.Sequential(
            nn.Embedding(words, layers.first_embedding), Linear(layers.first_embedding, w)
        )
        self.recurrent: nn.RNNBase = (
            nn.GRU(w, r, batch_first=True)  # eq. 1-4
            if recurrence == "gru"
            else nn.RNN(w, r, nonlinearity="relu", batch_first=True)
        )
        self.from_text = Linear(w + r, layers.multimodal)  # V_w and V_r
        self.from_picture = Linear(picture.width, layers.multimodal, bias=False)  # V_I
        self.output = Linear(layers.multimodal, words)
        self.dropout = Dropout(layers.dropout)

    def forward(self, batch: CaptionBatch) -> Tensor:
        """The logits [N, words] of each real word's successor."""
        seen = self.see(batch.pictures)
        w, h = (rows.flatten(0, 1).index_select(0, batch.places) for rows in self.read(batch.words))
        return self.predict(w, h, seen.index_select(0, batch.owners))

    def see(self, pictures: Tensor) -> Tensor:
        """V_I I [P, multimodal width]"""
        return self.from_picture(self.picture(pictures))

    def read(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """w_t and h_t, each [C, L, its width]"""
        w = self.dropout(self.embedding(words))
        return w, self.dropout(run_rnn(self.recurrent, w))

    def predict(self, w: Tensor, h: Tensor, seen: Tensor) -> Tensor:
        m = 1.7159 * (2 / 3 * (self.from_text(w, h) + seen)).tanh()  # eq. 5-6
        return self.output(self.dropout(m))

    def step(self, words: Tensor, h: Tensor | None, seen: Tensor) -> tuple[Tensor, Tensor]:
        """One more word of each caption [C] -> its successor's log-probabilities, and h_t."""
        w = self.embedding(words)
        h = self.recurrent(w[:, None], None if h is None else h[None])[1][0]
        return self.predict(w, h, seen).log_softmax(-1), h
