# For training with no pretrained weights: a convolutional stem, mean pooling and Muon.
model:
  image_size: 64
  patch_size: 8
  stem: conv
  embed_dim: 128
  depth: 2
  num_heads: 4
  mlp_ratio: 2
  class_token: false
  pool: mean
  norm_after_pool: true
augment:
  crop_scale: 0.6
  flip: auto
  color_jitter: 0.3
  fade_epochs: auto
train:
  epochs: 55
  batch_size: auto
  optimizer: muon
  lr: 3.0e-3
  schedule: linear
  warmup: 0.1
  weight_decay: 0.3
  beta2: 0.99
  label_smoothing: 0.1
  eval_epochs: 15
