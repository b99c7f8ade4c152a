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
      - stages/running.py
      - vqa_pipeline/captioning/dataset.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/caption_files.py
      - vqa_pipeline/datasets/holdout.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/datasets/scene_files.py
      - vqa_pipeline/datasets/scene_questions.py
      - vqa_pipeline/datasets/scenes.py
      - vqa_pipeline/datasets/schema.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/datasets/split_column.py
      - vqa_pipeline/datasets/table_cells.py
      - vqa_pipeline/datasets/table_files.py
      - vqa_pipeline/datasets/vqa_json.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/workspace.py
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
      - stages/running.py
      - vqa_pipeline/captioning/extraction.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_list.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/adopting.py
      - vqa_pipeline/features/foreign.py
      - vqa_pipeline/features/importing.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/features/settings.py
      - vqa_pipeline/features/writer.py
      - vqa_pipeline/files.py
      - vqa_pipeline/filling.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/plain_pickles.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/threads.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/vision/blank.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/detector/network.py
      - vqa_pipeline/vision/detector/pooling.py
      - vqa_pipeline/vision/detector/regions.py
      - vqa_pipeline/vision/extraction.py
      - vqa_pipeline/vision/grid.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/pictures.py
      - vqa_pipeline/vision/precision.py
      - vqa_pipeline/vision/scans.py
      - vqa_pipeline/vision/selection.py
      - vqa_pipeline/vision/trunk.py
      - vqa_pipeline/workspace.py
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
      - stages/running.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/captioning/training.py
      - vqa_pipeline/checkpoints.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/copies.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/epochs.py
      - vqa_pipeline/training/seen.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/step.py
      - vqa_pipeline/training/together.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/trunk.py
      - vqa_pipeline/workspace.py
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
      - stages/running.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/captioning/training.py
      - vqa_pipeline/checkpoints.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/copies.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/epochs.py
      - vqa_pipeline/training/seen.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/step.py
      - vqa_pipeline/training/together.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/trunk.py
      - vqa_pipeline/workspace.py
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
      - stages/running.py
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
      - vqa_pipeline/checkpoints.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/copies.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/epochs.py
      - vqa_pipeline/training/seen.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/step.py
      - vqa_pipeline/training/together.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/trunk.py
      - vqa_pipeline/workspace.py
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
      - stages/running.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/grad_cam.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_list.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/pages/caption_report.py
      - vqa_pipeline/pages/charts.py
      - vqa_pipeline/pages/drawing.py
      - vqa_pipeline/pages/gallery.py
      - vqa_pipeline/pages/rendering.py
      - vqa_pipeline/pages/templates/captions.html
      - vqa_pipeline/pages/templates/page.html
      - vqa_pipeline/pages/templates/parts.html
      - vqa_pipeline/pages/templates/style.css
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/pictures.py
      - vqa_pipeline/vision/scans.py
      - vqa_pipeline/vision/trunk.py
      - vqa_pipeline/workspace.py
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
      - stages/running.py
      - vqa_pipeline/captioning/beam.py
      - vqa_pipeline/captioning/decoding.py
      - vqa_pipeline/captioning/examples.py
      - vqa_pipeline/captioning/extraction.py
      - vqa_pipeline/captioning/mrnn.py
      - vqa_pipeline/captioning/picture_network.py
      - vqa_pipeline/captioning/saved.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_list.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/datasets/schema.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/foreign.py
      - vqa_pipeline/features/importing.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/features/settings.py
      - vqa_pipeline/features/writer.py
      - vqa_pipeline/files.py
      - vqa_pipeline/filling.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/plain_pickles.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/treebank.py
      - vqa_pipeline/threads.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/vision/blank.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/detector/network.py
      - vqa_pipeline/vision/detector/pooling.py
      - vqa_pipeline/vision/detector/regions.py
      - vqa_pipeline/vision/extraction.py
      - vqa_pipeline/vision/grid.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/pictures.py
      - vqa_pipeline/vision/precision.py
      - vqa_pipeline/vision/scans.py
      - vqa_pipeline/vision/selection.py
      - vqa_pipeline/vision/trunk.py
      - vqa_pipeline/workspace.py
    outs:
      - data/descriptions/captions
