# The PyTorch tutorial's model: nn.TransformerEncoder(norm_first=True) with PyTorch's own defaults.
# The tutorial leaves open the depth, the heads, the activation, the preprocessing and the training.
model:
  image_size: 224
  patch_size: 16
  in_channels: 3
  embed_dim: 768
  depth: 12
  num_heads: 12
  mlp_dim: 2048
  activation: gelu
  layer_norm_eps: 1.0e-5
  dropout: 0.01
  attention_dropout: 0.01
  init: pytorch
train:
  epochs: 20
  batch_size: 32
  optimizer: adamw
  lr: 1.0e-4
  schedule: cosine
  warmup: 0.1
  weight_decay: 0.05
  clip_norm: 1
