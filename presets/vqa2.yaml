# The paper's experiment, train to val, with everything downloaded. It has MCAN's vocabularies.
extends: paper
dataset:
  root: https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa
  train:
    questions: v2_Questions_Train_mscoco.zip
    annotations: v2_Annotations_Train_mscoco.zip
    images: http://images.cocodataset.org/zips/train2014.zip
  val:
    questions: v2_Questions_Val_mscoco.zip
    annotations: v2_Annotations_Val_mscoco.zip
    images: http://images.cocodataset.org/zips/val2014.zip
  test:
    questions: v2_Questions_Test_mscoco.zip/v2_OpenEnded_mscoco_test2015_questions.json
    images: http://images.cocodataset.org/zips/test2015.zip
