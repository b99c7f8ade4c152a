# VQA v1's abstract scenes, train to val. They are drawings, so the features are a CNN's grid.
dataset:
  root: https://s3.amazonaws.com/cvmlp/vqa/abstract_v002
  train:
    questions: vqa/Questions_Train_abstract_v002.zip/OpenEnded_abstract_v002_train2015_questions.json
    annotations: vqa/Annotations_Train_abstract_v002.zip
    images: scene_img/scene_img_abstract_v002_train2015.zip
  val:
    questions: vqa/Questions_Val_abstract_v002.zip/OpenEnded_abstract_v002_val2015_questions.json
    annotations: vqa/Annotations_Val_abstract_v002.zip
    images: scene_img/scene_img_abstract_v002_val2015.zip
  test:
    questions: null
    images: null
features:
  source: grid
