# Every parameter of the pipeline; docs/parameters.md says more.
# `vqa preset NAME` rewrites params.yaml as presets/base.yaml with that preset's changes.

dataset:
  format: vqa  # vqa (the official JSON files), table (your own), vizwiz, visual_genome, slake, daquar, daquar_single or scenes (the demo)
  root: inputs/vqa2  # the folder or address that holds the files below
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
  holdout: 0.1  # if there is no val split, the share of training pictures that become one
  limit: null  # for a quick trial, the most pictures in each split
  columns:  # of a table; null finds a column by its usual name
    image: null
    question: null
    answers: null
    answer_separator: null
    several_answers: null  # what a question's answers are: votes, alternatives, set or one
    split: null  # false if no column gives it
    question_id: null
    answer_type: null
    question_type: null
  extra:  # Visual Genome's questions about the same pictures, as the splits extra and extra_val
    questions: null
    image_data: null
  descriptions: null  # captions of these pictures, as COCO JSON or a table, for model.descriptions: file
  scenes:  # how many pictures the demo draws
    train: 4000
    val: 500
    test: 100
    boxed: 2000  # for the detector alone
    changed_priors: false  # as in VQA-CP, the usual answers of train are rare in val
    seed: 0

detector:
  source: visual_genome  # visual_genome (bottom-up), detectron2 (any C4 model) or train
  short_side: 600  # pictures are resized to this, or less if they would pass long_side;
  long_side: 1000  # a detectron2 config has its own
  visual_genome:
    weights: https://huggingface.co/unc-nlp/frcnn-vg-finetuned/resolve/main/pytorch_model.bin
    objects: https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/master/data/genome/1600-400-20/objects_vocab.txt
    attributes: https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/master/data/genome/1600-400-20/attributes_vocab.txt
  detectron2:
    config: null
    weights: null
    objects: null  # class names, one a line
  # The rest is for source: train.
  boxes:  # COCO instance format; with null, the demo's own
    annotations: null
    images: null
  network:
    blocks: [3, 4, 6, 3]  # bottlenecks in res2 to res5; ResNet-50 has 3, 4, 6, 3
    width: 64  # features are 32 times as wide
    anchor_sizes: [32, 64, 128, 256, 512]
    pool_size: 14
  training:
    start: resnet50.a1_in1k  # a timm ResNet, or null to train from scratch
    steps: 90000
    batch_size: 2
    regions: 128  # sampled from each picture in a step
    learning_rate: 0.0001
    seed: 0

features:
  source: regions  # regions (Faster R-CNN), encoder (such as SigLIP 2), grid (ImageNet CNN), files (your own) or none; auto is for the demo
  unreadable: stop  # or skip such pictures
  precision: auto  # auto, float32 or bfloat16; auto is checked against float32
  min_regions: 10  # make these two equal for a fixed count
  max_regions: 100
  min_confidence: 0.2
  nms_overlap: 0.3
  proposals: 300
  grid:
    network: resnet50.a1_in1k  # any timm CNN
    size: 448  # pictures are resized to size x size
    cells: 7  # giving cells x cells regions
    last_hidden: false  # true gives one vector in their place, such as VGG-16's 4,096
  encoder:
    network: google/siglip2-base-patch16-224  # a vision encoder's name in transformers or timm, or its folder
    layer: -2  # counted from the end; -1 is its output
    size: null  # the whole picture is resized to size x size; null keeps the encoder's own preprocessing
    cells: 4  # giving the pooled embedding and cells x cells regions
  files:
    format: tsv  # tsv, npz, hdf5 or lmdb
    paths: null
    extractor: null  # any name for what made them; models accept only features of the same name

vocab:
  splits: [train]  # whose words are listed
  min_count: 1
  tokeniser: unicode  # or mcan, which is the same on ASCII
  vectors: https://nlp.stanford.edu/data/glove.6B.zip  # a GloVe file, gensim:NAME, or word2vec to learn them from the questions
  width: 300

questions:
  max_tokens: 14

answers:
  splits: [train]  # whose answers are counted
  min_count: 9

model:
  name: cross_memory  # or mcan, rada, joint, butd, mfh, ban, counter, or your own FILE:CLASS; see docs/models.md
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
  question_encoder: null  # frozen, in place of word vectors: a model of BERT's kind, or Salesforce/blip-vqa-base
  question_image_size: null  # at which BLIP-VQA sees the picture; null is its own, 384
  answer_embeddings: false  # use the text tower of features.encoder, if it has one
  standardise: false  # each channel of the features and the question's states
  input_dropout: 0.0  # on those
  # The rest is for the other models, and options go to your own.
  options: {}
  classifier_dropout: 0.0
  text_encoder: google-bert/bert-base-uncased  # frozen: any such model or folder; or learned, a small LSTM
  descriptions: labels  # what rada reads: labels (the detector's), file (dataset.descriptions) or captions (generated)
  rada:
    spatial: true
    semantic: true
    entities: true
    relations: true
    guided: true  # the question steers the picture's attentions
    rank: 64  # of each side of an outer product
    description_tokens: 256  # the rest is cut; a labelled region takes about three
  joint:
    inputs: both  # or question or picture alone
    question: lstm  # or the text encoder's tokens, by their mean or a gru
    fusion: product  # product, sum or concatenation
  butd:
    variant: openvqa  # or original
  mfh:
    factors: 5
    glimpses: 2
  ban:
    glimpses: 8
    counting: true

train:
  splits: [train]
  init_from: null  # a saved model to fine-tune
  freeze: []  # any of embedding, lstm, regions, encoder, decoder, pooling, classifier
  epochs: 13
  batch_size: 64
  loss: sigmoid  # binary cross-entropy, or softmax
  optimiser: adam  # or adamax
  betas: [0.9, 0.98]
  clip: null  # the longest gradient
  weight_decay: 0.0
  learning_rate: 0.0001
  warmup_epochs: 3
  decay_after: [10, 12]  # after these epochs the rate is multiplied by decay
  decay: 0.2
  schedule: steps  # as above, or cosine, which falls to 0 after the warm-up
  label_smoothing: 0.0
  patience: null  # keep the best epoch on val, and stop after this many without a better one
  precision: auto  # auto, float32 or bfloat16
  seed: 0

evaluate:
  split: val  # val, test, or null for the test result file alone
  rule: 2021  # the official accuracy's current rule, or 2016
  result_key: question_id  # or image, for VizWiz's result file
  precision: auto
  seed: 0  # of the shuffled_images control

# The rest is for `dvc repro captioning/dvc.yaml`; see docs/captioning.md.
captions:
  format: files  # files (COCO's, the Karpathy split or your own table) or scenes (the demo)
  root: inputs/coco
  train:
    captions: annotations/captions_train2014.json
    images: train2014
  val:
    captions: annotations/captions_val2014.json
    images: val2014
  test:
    captions: null
    images: null
  holdout: 0.1  # if there is no val split, the share of training pictures that become one
  sample:  # how many of val's pictures become each; null keeps val whole
    val: 4000
    test: 1000
  scenes:
    train: 4000
    val: 500
    test: 100
    seed: 0

captioner:
  cbam: true  # false and rnn make the plain M-RNN
  recurrence: gru  # gru or rnn
  picture:
    network: vgg16.tv_in1k  # or scratch, a narrow CNN that learns with the captioner
    precision: auto
    unreadable: stop  # or skip
  words:
    max_words: 16  # longer captions are not learned from
    min_count: 2
  layers:
    first_embedding: 128
    second_embedding: 256
    recurrent: 256
    multimodal: 512
    dropout: 0.5
  train:
    epochs: 50
    batch_size: 100  # captions
    optimiser: sgd  # sgd, adam or adamax
    betas: [0.9, 0.999]
    clip: 1.0
    weight_decay: 0.00001
    learning_rate: 1.0
    decay: 0.85  # after every epoch
    precision: auto
    seed: 0
  beam: 3
  evaluate:
    split: test  # val or test
    meteor: true  # left out if there is no Java
    seed: 0  # of the shuffled_images control
