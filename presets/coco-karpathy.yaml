# The same on the split of Karpathy and Fei-Fei, with restval trained on.
extends: coco-captions
captions:
  train:
    captions: https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip/dataset_coco.json
    images: [zips/train2014.zip, zips/val2014.zip]
  val:
    captions: null
    images: null
  sample:
    val: null
    test: null
