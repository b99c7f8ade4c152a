# VizWiz (2020), train to val, with the test result file in that challenge's form.
dataset:
  format: vizwiz
  root: https://vizwiz.cs.colorado.edu/VizWiz_final
  train:
    questions: vqa_data/Annotations.zip/train.json
    annotations: null
    images: images/train.zip
  val:
    questions: vqa_data/Annotations.zip/val.json
    annotations: null
    images: images/val.zip
  test:
    questions: vqa_data/Annotations.zip/test.json
    images: images/test.zip
answers:
  min_count: 2
evaluate:
  result_key: image
