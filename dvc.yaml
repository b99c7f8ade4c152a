# A stage depends on its script, the layers of the package that it imports, and earlier stages' files. Users' files are
# never dependencies: the two stages that always run stamp them by content. Outputs are single files, or persist,
# so that DVC never deletes a file of yours beside them. data/README.md says what each one holds.
stages:
  sources:
    cmd: python -m stages.sources
    always_changed: true
    outs:
      - data/sources/prepare.json: &kept {persist: true}  # a run that fails leaves the last one
      - data/sources/build_vocab.json: *kept
      - data/sources/detector.json: *kept
      - data/sources/extract_features.json: *kept
      - data/sources/extract_tokens.json: *kept
      - data/sources/train.json: *kept
      - data/sources/not_run.txt: *kept

  prepare:
    cmd: python -m stages.prepare
    params: [dataset, detector.boxes]
    deps: [
      stages/prepare.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/text, vqa_pipeline/datasets,
      data/sources/prepare.json,
    ]
    outs: [
      data/tables/questions.parquet, data/tables/answers.parquet, data/tables/pictures.parquet,
      data/tables/boxes.parquet, data/descriptions/labels/descriptions.parquet,
      data/descriptions/file/descriptions.parquet,
    ]

  build_vocab:
    cmd: python -m stages.build_vocab
    params: [vocab]
    deps: [
      stages/build_vocab.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/text,
      data/sources/build_vocab.json, data/tables/questions.parquet,
    ]
    outs: [data/vocab/words.parquet, data/vocab/vectors.safetensors]

  encode_questions:
    cmd: python -m stages.encode_questions
    params: [questions]
    deps: [
      stages/encode_questions.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/text,
      data/tables/questions.parquet, data/vocab/words.parquet,
    ]
    outs: [data/encoded_questions.parquet]

  build_answers:
    cmd: python -m stages.build_answers
    params: [answers, train.splits, evaluate.split]
    deps: [
      stages/build_answers.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/text,
      data/tables/answers.parquet,
    ]
    outs: [data/answers/vocabulary.parquet, data/answers/targets.parquet]

  images:
    cmd: python -m stages.images
    always_changed: true
    deps: [data/tables/pictures.parquet, data/tables/boxes.parquet, data/tables/questions.parquet]
    outs:
      - data/images/pictures.parquet: *kept
      - data/images/appearances.parquet: *kept
      - data/images/boxed.parquet: *kept
      - data/to_describe/captions.parquet: *kept

  detector:
    cmd: python -m stages.detector
    params: [detector.short_side, detector.long_side, detector.network, detector.training]
    deps: [
      stages/detector.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/datasets,
      vqa_pipeline/features, vqa_pipeline/extractors,
      data/sources/detector.json, data/images/boxed.parquet,
    ]
    outs: [data/detector/detector.json, data/detector/weights.safetensors, data/detector_origin.json]

  extract_features:
    cmd: python -m stages.extract_features
    params: [features]
    deps: [
      stages/extract_features.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/datasets,
      vqa_pipeline/features, vqa_pipeline/extractors,
      data/sources/extract_features.json, data/images/pictures.parquet, data/detector/detector.json,
    ]
    outs: [
      data/features/store.json, data/features/index.parquet, {data/features/shards: {persist: true}},
      data/features_origin.json,
    ]

  extract_tokens:
    cmd: python -m stages.extract_tokens
    params: [features.precision, features.unreadable]
    deps: [
      stages/extract_tokens.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/datasets,
      vqa_pipeline/features, vqa_pipeline/extractors,
      data/sources/extract_tokens.json, data/images/pictures.parquet,
    ]
    outs: [
      data/image_tokens/store.json, data/image_tokens/index.parquet, {data/image_tokens/shards: {persist: true}},
      data/image_tokens_origin.json,
    ]

  train:
    cmd: python -m stages.train
    params: [model, train]
    deps: [
      stages/train.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/features, vqa_pipeline/models, vqa_pipeline/batching, vqa_pipeline/evaluation,
      vqa_pipeline/inference, vqa_pipeline/training,
      data/answers/vocabulary.parquet, data/answers/targets.parquet, data/sources/train.json, data/vocab/words.parquet,
      data/vocab/vectors.safetensors, data/encoded_questions.parquet, data/tables/questions.parquet,
      data/tables/answers.parquet, data/features/store.json, data/features/index.parquet, data/image_tokens/store.json,
      data/image_tokens/index.parquet, data/detector/detector.json, data/images/appearances.parquet,
      "data/descriptions/${model.descriptions}/descriptions.parquet",
    ]
    outs: [
      data/model/model.json, data/model/weights.safetensors, data/model/trained_on.parquet,
      data/model/detector/detector.json, data/model/detector/weights.safetensors, data/model/captioner/captioner.json,
      data/model/captioner/weights.safetensors, data/model/captioner/trained_on.parquet,
    ]
    plots:
      - metrics/training.csv: {cache: false, x: epoch, y: val_accuracy, title: Validation accuracy}

  evaluate:
    cmd: python -m stages.evaluate
    params: [evaluate]
    deps: [
      stages/evaluate.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/features, vqa_pipeline/models, vqa_pipeline/batching, vqa_pipeline/evaluation,
      vqa_pipeline/inference,
      data/model/model.json, data/model/trained_on.parquet, data/tables/questions.parquet, data/tables/answers.parquet,
      data/features/store.json, data/features/index.parquet, data/image_tokens/store.json,
      data/image_tokens/index.parquet, data/images/appearances.parquet,
      "data/descriptions/${model.descriptions}/descriptions.parquet",
    ]
    outs: [data/results/val.json, data/results/val.parquet, data/results/test.json, data/results/test.parquet]
    metrics:
      - metrics/accuracy.json: {cache: false}
    plots:
      - metrics/question_types.csv:
          {cache: false, template: bar_horizontal, x: accuracy, y: question_type, title: Accuracy by question type}

  report:
    cmd: python -m stages.report
    params: [evaluate.split, evaluate.rule]
    deps: [
      stages/report.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/datasets, vqa_pipeline/features, vqa_pipeline/models, vqa_pipeline/batching, vqa_pipeline/evaluation,
      vqa_pipeline/inference, vqa_pipeline/reports,
      data/model/model.json, data/results/val.parquet, data/results/test.parquet, metrics/accuracy.json,
      metrics/training.csv, data/tables/answers.parquet, data/images/pictures.parquet, data/features/store.json,
      data/features/index.parquet, data/image_tokens/store.json, data/image_tokens/index.parquet,
      "data/descriptions/${model.descriptions}/descriptions.parquet",
    ]
    outs: [data/report.html]

plots:
  - Training loss: {x: epoch, y: {metrics/training.csv: loss}}
