# The caption pipeline: `dvc repro captioning/dvc.yaml`. It follows the rules at the top of ../dvc.yaml.
# Unless model.descriptions is captions, neither pipeline depends on the other.
vars:
  - ../params.yaml:model
stages:
  caption_sources:
    cmd: python -m stages.caption_sources
    wdir: ..
    always_changed: true
    outs:
      - data/captioning/sources
      - data/to_describe/labels.parquet
      - data/to_describe/file.parquet

  caption_prepare:
    cmd: python -m stages.caption_prepare
    wdir: ..
    params:
      - captions
    deps:
      - data/captioning/sources/captions.json
      - stages/caption_prepare.py
      - vqa_pipeline/captioning/dataset.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/captions.py
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/datasets/scenes/drawing.py
      - vqa_pipeline/datasets/scenes/files.py
      - vqa_pipeline/datasets/scenes/questions.py
      - vqa_pipeline/datasets/schema.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/datasets/splits.py
      - vqa_pipeline/datasets/table/cells.py
      - vqa_pipeline/datasets/table/files.py
      - vqa_pipeline/datasets/table/split_column.py
      - vqa_pipeline/datasets/vqa.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/training/settings.py
    outs:
      - data/captioning/tables
      - data/captioning/scenes

  caption_images:
    cmd: python -m stages.caption_images
    wdir: ..
    always_changed: true
    deps:
      - data/captioning/tables
      - data/to_describe/${model.descriptions}.parquet
    outs:
      - data/captioning/images

  caption_features:
    cmd: python -m stages.caption_features
    wdir: ..
    params:
      - captioner.picture
    deps:
      - data/captioning/images/pictures.parquet
      - stages/caption_features.py
      - vqa_pipeline/captioning/extraction.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_index.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/extractors/blank.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/extract.py
      - vqa_pipeline/extractors/faster_rcnn/network.py
      - vqa_pipeline/extractors/faster_rcnn/pooling.py
      - vqa_pipeline/extractors/faster_rcnn/regions.py
      - vqa_pipeline/extractors/faster_rcnn/selection.py
      - vqa_pipeline/extractors/filling.py
      - vqa_pipeline/extractors/grid.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/precision.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/extractors/vgg_stem.py
      - vqa_pipeline/features/cache.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/importing.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/origin.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/images.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/scans.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/runtime/threads.py
      - vqa_pipeline/training/settings.py
    outs:
      - data/captioning/features
      - data/captioning/features_origin.json

  caption_train:
    cmd: python -m stages.caption_train
    wdir: ..
    params:
      - captioner.cbam
      - captioner.recurrence
      - captioner.words
      - captioner.layers
      - captioner.train
    deps:
      - data/captioning/tables/captions.parquet
      - data/captioning/images/left_out.json
      - data/captioning/features
      - stages/caption_train.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/captioning/training.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/evaluation/controls.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/vgg_stem.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/near_copies.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/checkpoints.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/trainer.py
    outs:
      - data/captioning/model
    plots:
      - captioning/training.csv:
          cache: false
          x: epoch
          y: val_perplexity
          title: Perplexity on val

  caption_train_plain:
    cmd: python -m stages.caption_train_plain
    wdir: ..
    params:
      - captioner.words
      - captioner.layers
      - captioner.train
    deps:
      - data/captioning/tables/captions.parquet
      - data/captioning/images/left_out.json
      - data/captioning/features
      - stages/caption_train_plain.py
      - stages/caption_train.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/captioning/training.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/evaluation/controls.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/vgg_stem.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/near_copies.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/checkpoints.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/trainer.py
    outs:
      - data/captioning/plain_model
      - data/captioning/plain_training.csv

  caption_evaluate:
    cmd: python -m stages.caption_evaluate
    wdir: ..
    params:
      - captioner.beam
      - captioner.evaluate
    deps:
      - data/captioning/sources/meteor.json
      - data/captioning/tables/captions.parquet
      - data/captioning/model
      - data/captioning/plain_model
      - data/captioning/features
      - stages/caption_evaluate.py
      - vqa_pipeline/captioning/beam.py
      - vqa_pipeline/captioning/decoding.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/metrics.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/scoring.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/captioning/training.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/evaluation/controls.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/vgg_stem.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/near_copies.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/checkpoints.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/trainer.py
    outs:
      - data/captioning/results
    metrics:
      - captioning/scores.json:
          cache: false

  caption_report:
    cmd: python -m stages.caption_report
    wdir: ..
    deps:
      - data/captioning/model
      - data/captioning/plain_model
      - data/captioning/features
      - data/captioning/results
      - data/captioning/images/pictures.parquet
      - data/captioning/plain_training.csv
      - captioning/scores.json
      - captioning/training.csv
      - stages/caption_report.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/grad_cam.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_index.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/vgg_stem.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/images.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/scans.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/reports/caption_report.py
      - vqa_pipeline/reports/charts.py
      - vqa_pipeline/reports/drawing.py
      - vqa_pipeline/reports/gallery.py
      - vqa_pipeline/reports/rendering.py
      - vqa_pipeline/reports/templates/captions.html
      - vqa_pipeline/reports/templates/page.html
      - vqa_pipeline/reports/templates/parts.html
      - vqa_pipeline/reports/templates/style.css
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/settings.py
    outs:
      - data/captioning/report.html

  caption_describe:
    cmd: python -m stages.caption_describe
    wdir: ..
    params:
      - captioner.beam
      - captioner.picture
    deps:
      - data/captioning/model
      - data/to_describe/${model.descriptions}.parquet
      - stages/caption_describe.py
      - vqa_pipeline/captioning/beam.py
      - vqa_pipeline/captioning/decoding.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/extraction.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_index.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/datasets/schema.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/extractors/blank.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/extract.py
      - vqa_pipeline/extractors/faster_rcnn/network.py
      - vqa_pipeline/extractors/faster_rcnn/pooling.py
      - vqa_pipeline/extractors/faster_rcnn/regions.py
      - vqa_pipeline/extractors/faster_rcnn/selection.py
      - vqa_pipeline/extractors/filling.py
      - vqa_pipeline/extractors/grid.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/precision.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/extractors/vgg_stem.py
      - vqa_pipeline/features/cache.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/importing.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/images.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/scans.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/runtime/threads.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/settings.py
    outs:
      - data/descriptions/captions
