# The captioning paper's experiment on COCO 2014, with everything downloaded: 4,000 pictures of val2014 validate, and 1,000 test.
captions:
  root: http://images.cocodataset.org
  train:
    captions: annotations/annotations_trainval2014.zip/captions_train2014.json
    images: zips/train2014.zip
  val:
    captions: annotations/annotations_trainval2014.zip/captions_val2014.json
    images: zips/val2014.zip
