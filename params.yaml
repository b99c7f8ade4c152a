# Every parameter of the pipeline; docs/parameters.md says more.
# `vqa preset NAME` rewrites params.yaml as presets/base.yaml with that preset's changes.

dataset:
  format: scenes # vqa (the official JSON files) or scenes (the drawn demo)
  root: inputs/vqa2  # the folder that holds the files below
  train:
    questions: v2_OpenEnded_mscoco_train2014_questions.json
    annotations: v2_mscoco_train2014_annotations.json
    images: train2014
  val:
    questions: v2_OpenEnded_mscoco_val2014_questions.json
    annotations: v2_mscoco_val2014_annotations.json
    images: val2014
  test:
    questions: v2_OpenEnded_mscoco_test2015_questions.json  # null for no test split
    annotations: null
    images: test2015
  scenes:  # how many pictures the demo draws
    train: 4000
    val: 500
    test: 100
    boxed: 2000  # for the detector alone
    seed: 0

detector:
  source: train
  boxes:  # COCO instance format; with null, the demo's own
    annotations: null
    images: null
  network:
    blocks: [1, 1, 1, 1]  # bottlenecks in res2 to res5; ResNet-50 has 3, 4, 6, 3
    width: 8   # features are 32 times as wide
    anchor_sizes: [20, 30, 44]
    pool_size: 6
    short_side: 128  # pictures are resized to this,
    long_side: 192   # or less if they would pass this
  training:
    start: null              # a timm ResNet, or null to train from scratch
    steps: 800
    batch_size: 8
    regions: 24   # sampled from each picture in a step
    learning_rate: 0.005
    seed: 0

features:
  source: auto     # regions (Faster R-CNN) or grid (ImageNet CNN); auto is for the demo
  min_regions: 1   # make these two equal for a fixed count
  max_regions: 10
  min_confidence: 0.5
  nms_overlap: 0.3
  proposals: 24
  grid:
    network: resnet18.a1_in1k  # any timm CNN
    size: 160  # pictures are resized to size x size
    cells: 5  # giving cells x cells regions

vocab:
  splits: [train]  # whose words are listed
  min_count: 1
  vectors: word2vec                  # a GloVe file, or word2vec to learn them from the questions
  width: 32

questions:
  max_tokens: 14

answers:
  splits: [train]  # whose answers are counted
  min_count: 9

model:
  name: cross_memory
  question_slots: 4   # no slots and the last level alone is MCAN
  region_slots: 4
  levels: all  # all (gated) or last
  box_geometry: true   # tell the model where regions lie; the paper does not
  width: 64
  heads: 4
  encoder_layers: 2
  decoder_layers: 2
  feed_forward_width: 128
  lstm_width: 64
  pool_width: 64
  fused_width: 128
  dropout: 0.0

train:
  splits: [train]
  epochs: 10
  batch_size: 128
  learning_rate: 0.002
  warmup_epochs: 1
  decay_after: [8, 9]    # after these epochs the rate is multiplied by decay
  decay: 0.2
  precision: auto  # auto, float32 or bfloat16
  seed: 0

evaluate:
  split: val  # val, test, or null for the test result file alone
  rule: 2021  # the official accuracy's current rule, or 2016
  precision: auto
  seed: 0  # of the shuffled_images control
