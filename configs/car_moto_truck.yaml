# The Paddle tutorial: one block, trained from random weights on cars, motorcycles and trucks.
data:
  path: Data.zip
  eval_fraction: 0.1
  keep_together: copies
  class_names: {1: car, 2: motorcycle, 3: truck}
model:
  image_size: 120
  patch_size: 8
  embed_dim: 256
  depth: 1
  num_heads: 16
  mlp_ratio: 4
  qkv_bias: false
  layer_norm_eps: 1.0e-5
  init: paddle
preprocess:
  mean: 0
  std: 1
train:
  epochs: 40
  batch_size: 32
  optimizer: adam
  lr: 1.0e-5
  seed: 1024
  log_steps: 50
  save_steps: 500
  eval_epochs: 5
