# VQA v1's open-ended questions about photographs, train to val.
dataset:
  root: https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa
  train:
    questions: Questions_Train_mscoco.zip/OpenEnded_mscoco_train2014_questions.json
    annotations: Annotations_Train_mscoco.zip
    images: http://images.cocodataset.org/zips/train2014.zip
  val:
    questions: Questions_Val_mscoco.zip/OpenEnded_mscoco_val2014_questions.json
    annotations: Annotations_Val_mscoco.zip
    images: http://images.cocodataset.org/zips/val2014.zip
  test:
    questions: null
    images: http://images.cocodataset.org/zips/test2015.zip
