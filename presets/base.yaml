# Every parameter of the pipeline; docs/parameters.md says more.
# `vqa preset NAME` rewrites params.yaml as presets/base.yaml with that preset's changes.

dataset:
  format: vqa  # vqa (the official JSON files) or scenes (the drawn demo)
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
    blocks: [3, 4, 6, 3]  # bottlenecks in res2 to res5; ResNet-50 has 3, 4, 6, 3
    width: 64  # features are 32 times as wide
    anchor_sizes: [32, 64, 128, 256, 512]
    pool_size: 14
    short_side: 600  # pictures are resized to this,
    long_side: 1000  # or less if they would pass this
  training:
    start: resnet50.a1_in1k  # a timm ResNet, or null to train from scratch
    steps: 90000
    batch_size: 2
    regions: 128  # sampled from each picture in a step
    learning_rate: 0.0001
    seed: 0

features:
  source: regions  # regions (Faster R-CNN) or grid (ImageNet CNN); auto is for the demo
  min_regions: 10  # make these two equal for a fixed count
  max_regions: 100
  min_confidence: 0.2
  nms_overlap: 0.3
  proposals: 300
  grid:
    network: resnet50.a1_in1k  # any timm CNN
    size: 448  # pictures are resized to size x size
    cells: 7  # giving cells x cells regions

vocab:
  splits: [train]  # whose words are listed
  min_count: 1
  vectors: inputs/glove.6B.300d.txt  # a GloVe file, or word2vec to learn them from the questions
  width: 300

questions:
  max_tokens: 14

answers:
  splits: [train]  # whose answers are counted
  min_count: 9

model:
  name: cross_memory
  question_slots: 40  # no slots and the last level alone is MCAN
  region_slots: 40
  levels: all  # all (gated) or last
  box_geometry: false  # tell the model where regions lie; the paper does not
  width: 512
  heads: 8
  encoder_layers: 6
  decoder_layers: 6
  feed_forward_width: 2048
  lstm_width: 512
  pool_width: 512
  fused_width: 1024
  dropout: 0.1

train:
  splits: [train]
  epochs: 13
  batch_size: 64
  learning_rate: 0.0001
  warmup_epochs: 3
  decay_after: [10, 12]  # after these epochs the rate is multiplied by decay
  decay: 0.2
  precision: auto  # auto, float32 or bfloat16
  seed: 0

evaluate:
  split: val  # val, test, or null for the test result file alone
  rule: 2021  # the official accuracy's current rule, or 2016
  precision: auto
  seed: 0  # of the shuffled_images control
