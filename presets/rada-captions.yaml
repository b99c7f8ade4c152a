# RADA on VQA v2, reading generated captions. The captioner learns from train2014 alone.
extends: [rada, coco-captions]
model:
  descriptions: captions
