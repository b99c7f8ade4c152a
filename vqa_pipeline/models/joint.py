"""The joint embedding of "VQA: Visual Question Answering", with no attention: one vector for the
picture, one for the question, their fusion, and an MLP over the answers.

The picture's vector is the mean of its features, whatever made them. `model.joint.question` is

- `lstm`: the paper's tanh word embeddings, and the last cell and hidden state of an LSTM;
- `mean`: the mean of a frozen encoder's token vectors, such as RoBERTa's;
- `gru`: the last state of a GRU over those token vectors, such as BERT's.

B is the batch size and d the width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_pipeline.models.nn.inputs import word_vectors
from vqa_pipeline.models.nn.kernels import Dropout, Linear, run_rnn
from vqa_pipeline.models.nn.layers import (
    Network,
    RegionFeatures,
    last_state,
    mean_pool,
    start_answers_unlikely,
)
from vqa_pipeline.models.nn.packing import Batch
from vqa_pipeline.models.settings import ModelSettings, Sizes


class Joint(Network):
    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        own, d, state = settings.joint, settings.width, settings.lstm_width
        if own.inputs != "picture":
            if own.question == "lstm":
                self.embedding = word_vectors(settings, sizes)
                self.lstm = nn.LSTMCell(sizes.token_width, state)
            elif own.question == "gru":
                self.rnn = nn.GRU(sizes.text_width, state, batch_first=True)
            widths = {"lstm": 2 * state, "gru": state, "mean": sizes.text_width}
            self.project_words = Linear(widths[own.question], d)
        if own.inputs != "question":
            self.regions = RegionFeatures(settings, sizes)
            self.project_regions = Linear(sizes.feature_width, d)
        is_concatenated = own.inputs == "both" and own.fusion == "concatenation"
        self.hidden = Linear(2 * d if is_concatenated else d, settings.fused_width)
        self.dropout = Dropout(settings.dropout)
        self.classifier_dropout = Dropout(settings.classifier_dropout)
        self.classifier = Linear(settings.fused_width, sizes.answers)
        start_answers_unlikely(self.classifier)

    def forward(self, batch: Batch) -> Tensor:
        own, sides = self.settings.joint, []
        if own.inputs != "picture":
            sides.append(self.project_words(self.dropout(self._question(batch))).tanh())
        if own.inputs != "question":
            picture = unit_scale(mean_pool(self.regions(batch), batch.regions))
            sides.append(self.project_regions(self.dropout(picture)).tanh())
        if len(sides) == 2 and own.fusion != "concatenation":
            sides = [sides[0] * sides[1] if own.fusion == "product" else sides[0] + sides[1]]
        return self.classifier(self.classifier_dropout(self.hidden(*sides).tanh()))

    def _question(self, batch: Batch) -> Tensor:
        if self.settings.joint.question == "lstm":
            return self._last_cell_and_hidden_state(batch)
        (text,) = batch.text
        if self.settings.joint.question == "mean":  # the one row of each question
            return unit_scale(text.packing.as_one(text.rows)[:, 0].float())
        return last_state(run_rnn(self.rnn, text.packing.as_one(text.rows)), text.packing.mask)

    def _last_cell_and_hidden_state(self, batch: Batch) -> Tensor:
        """Word by word, since nn.LSTM would give the cell only after the padding."""
        vectors, is_word = self.embedding(batch.tokens).float().tanh(), batch.words.mask
        state = vectors.new_zeros(len(vectors), 2 * self.lstm.hidden_size)
        for vector, is_real in zip(vectors.unbind(1), is_word.unbind(1), strict=True):
            stepped = torch.cat(self.lstm(vector, state.chunk(2, dim=1)), dim=1)
            state = torch.where(is_real[:, None], stepped, state)
        return state


def unit_scale(x: Tensor) -> Tensor:
    """L2-normalised, as in the paper's better model, and scaled to values of about 1."""
    return functional.normalize(x) * x.shape[1] ** 0.5
