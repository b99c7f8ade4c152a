# VQA-CP v2, whose answer priors differ between train and test. Both splits draw on both COCO folders.
# It has no val split, so one is held out of train.
dataset:
  root: https://computing.ece.vt.edu/~aish/vqacp
  train:
    questions: vqacp_v2_train_questions.json
    annotations: vqacp_v2_train_annotations.json
    images: [http://images.cocodataset.org/zips/train2014.zip, http://images.cocodataset.org/zips/val2014.zip]
  val:
    questions: null
    annotations: null
    images: null
  test:
    questions: vqacp_v2_test_questions.json
    annotations: vqacp_v2_test_annotations.json
    images: null
  holdout: 0.05
evaluate:
  split: test
