# Adapts a pretrained model: a head on its frozen features at the size that the images need, with its last block.
model:
  pretrained: facebook/dinov2-small
  image_size: auto
  position_resize: antialiased
preprocess:
  resize: auto
  crop_fraction: 1
adapt:
  enabled: true
  head_epochs: auto
  passes: auto
  patch_share: auto
# The rest is for the fine-tune, which --time-limit or --epochs asks for.
augment:
  crop_scale: 0.5
train:
  epochs: auto
  batch_size: 32
  optimizer: adamw
  lr: 2.0e-4
  schedule: linear
  warmup: 0.1
  min_warmup_steps: 20
  weight_decay: 0.05
  layer_decay: 0.8
  label_smoothing: 0.1
  clip_norm: 1
  eval_epochs: 0
