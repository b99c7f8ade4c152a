# The caption pipeline: `dvc repro captioning/dvc.yaml`. It follows the rules at the top of ../dvc.yaml. The two are
# independent, unless model.descriptions is captions: then `train` depends on `caption_describe`.
vars:
  - ../params.yaml:model
stages:
  caption_sources:
    cmd: python -m stages.caption_sources
    wdir: ..
    always_changed: true
    outs:
      - data/captioning/sources/caption_prepare.json: &kept {persist: true}  # a run that fails leaves the last one
      - data/captioning/sources/caption_evaluate.json: *kept
      - data/to_describe/labels.parquet: *kept
      - data/to_describe/file.parquet: *kept

  caption_prepare:
    cmd: python -m stages.caption_prepare
    wdir: ..
    params: [captions]
    deps: [
      stages/caption_prepare.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/datasets, vqa_pipeline/training,
      vqa_pipeline/captioning,
      data/captioning/sources/caption_prepare.json,
    ]
    outs: [data/captioning/tables/captions.parquet, data/captioning/tables/pictures.parquet]

  caption_images:
    cmd: python -m stages.caption_images
    wdir: ..
    always_changed: true
    deps: [
      data/captioning/tables/captions.parquet, data/captioning/tables/pictures.parquet,
      "data/to_describe/${model.descriptions}.parquet",
    ]
    outs:
      - data/captioning/images/pictures.parquet: *kept
      - data/captioning/images/left_out.json: *kept

  caption_features:
    cmd: python -m stages.caption_features
    wdir: ..
    params: [captioner.picture]
    deps: [
      stages/caption_features.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/datasets,
      vqa_pipeline/features, vqa_pipeline/extractors, vqa_pipeline/training, vqa_pipeline/captioning,
      data/captioning/images/pictures.parquet,
    ]
    outs: [
      data/captioning/features/store.json, data/captioning/features/index.parquet,
      {data/captioning/features/shards: {persist: true}}, data/captioning/features_origin.json,
    ]

  caption_train:
    cmd: python -m stages.caption_train
    wdir: ..
    params: [captioner.cbam, captioner.recurrence, captioner.words, captioner.layers, captioner.train]
    deps: [
      stages/caption_train.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/datasets, vqa_pipeline/features, vqa_pipeline/extractors, vqa_pipeline/models,
      vqa_pipeline/evaluation, vqa_pipeline/inference, vqa_pipeline/training, vqa_pipeline/captioning,
      data/captioning/tables/captions.parquet, data/captioning/images/left_out.json,
      data/captioning/features/store.json, data/captioning/features/index.parquet,
    ]
    outs: [
      data/captioning/model/captioner.json, data/captioning/model/weights.safetensors,
      data/captioning/model/trained_on.parquet,
    ]
    plots:
      - captioning/training.csv: {cache: false, x: epoch, y: val_perplexity, title: Perplexity on val}

  caption_train_plain:
    cmd: python -m stages.caption_train_plain
    wdir: ..
    params: [captioner.words, captioner.layers, captioner.train]
    deps: [
      stages/caption_train_plain.py, stages/caption_train.py, vqa_pipeline/params.py, vqa_pipeline/io,
      vqa_pipeline/runtime, vqa_pipeline/text, vqa_pipeline/datasets, vqa_pipeline/features, vqa_pipeline/extractors,
      vqa_pipeline/models, vqa_pipeline/evaluation, vqa_pipeline/inference, vqa_pipeline/training,
      vqa_pipeline/captioning,
      data/captioning/tables/captions.parquet, data/captioning/images/left_out.json,
      data/captioning/features/store.json, data/captioning/features/index.parquet,
    ]
    outs: [
      data/captioning/plain_model/captioner.json, data/captioning/plain_model/weights.safetensors,
      data/captioning/plain_model/trained_on.parquet, data/captioning/plain_training.csv,
    ]

  caption_evaluate:
    cmd: python -m stages.caption_evaluate
    wdir: ..
    params: [captioner.beam, captioner.evaluate]
    deps: [
      stages/caption_evaluate.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/datasets, vqa_pipeline/features, vqa_pipeline/extractors, vqa_pipeline/models,
      vqa_pipeline/evaluation, vqa_pipeline/inference, vqa_pipeline/training, vqa_pipeline/captioning,
      data/captioning/sources/caption_evaluate.json, data/captioning/tables/captions.parquet,
      data/captioning/model/captioner.json, data/captioning/plain_model/captioner.json,
      data/captioning/features/store.json, data/captioning/features/index.parquet,
    ]
    outs: [
      data/captioning/results/captions.parquet, data/captioning/results/val.json, data/captioning/results/test.json,
    ]
    metrics:
      - captioning/scores.json: {cache: false}

  caption_report:
    cmd: python -m stages.caption_report
    wdir: ..
    deps: [
      stages/caption_report.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/datasets, vqa_pipeline/features, vqa_pipeline/extractors, vqa_pipeline/models,
      vqa_pipeline/evaluation, vqa_pipeline/inference, vqa_pipeline/training, vqa_pipeline/captioning,
      vqa_pipeline/reports,
      data/captioning/model/captioner.json, data/captioning/plain_model/captioner.json,
      data/captioning/features/store.json, data/captioning/features/index.parquet,
      data/captioning/results/captions.parquet, data/captioning/images/pictures.parquet,
      data/captioning/plain_training.csv, captioning/scores.json, captioning/training.csv,
    ]
    outs: [data/captioning/report.html]

  caption_describe:
    cmd: python -m stages.caption_describe
    wdir: ..
    params: [captioner.beam, captioner.picture]
    deps: [
      stages/caption_describe.py, vqa_pipeline/params.py, vqa_pipeline/io, vqa_pipeline/runtime, vqa_pipeline/text,
      vqa_pipeline/datasets, vqa_pipeline/features, vqa_pipeline/extractors, vqa_pipeline/models,
      vqa_pipeline/inference, vqa_pipeline/training, vqa_pipeline/captioning,
      data/captioning/model/captioner.json, "data/to_describe/${model.descriptions}.parquet",
    ]
    outs: [
      data/descriptions/captions/descriptions.parquet, data/descriptions/captions/captioner/captioner.json,
      data/descriptions/captions/captioner/weights.safetensors, data/descriptions/captions/captioner/trained_on.parquet,
    ]
