# Adapts a pretrained model: a head on its frozen features, then a fine-tune where that can gain.
model:
  pretrained: facebook/dinov2-small
  image_size: auto
preprocess:
  resize: auto
  crop_fraction: 1
adapt:
  enabled: true
  patch_share: 0.25
# The rest is for the fine-tune.
augment:
  crop_scale: 0.5
train:
  epochs: auto
  batch_size: 32
  optimizer: adamw
  lr: 7.0e-4
  schedule: linear
  warmup: 0.1
  min_warmup_steps: 20
  weight_decay: 0.05
  layer_decay: 0.7
  label_smoothing: 0.1
  clip_norm: 1
  eval_epochs: 0
