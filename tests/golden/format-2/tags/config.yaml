data:
  path: /srv/format-2/tags.csv
  eval_path: ""
  root: ""
  exclude: []
  encoding: ""
  keep_together: bursts
  cache_mb: 2048
  max_unreadable: 0.05
  task: multilabel
  eval_fraction: 0.1
  split_seed: 1024
  class_names: []
  label_level: auto
  label_column: ""
  list_numbers: auto
  group: ""
model:
  pretrained: example/tiny
  image_size: [16, 24]
  pool: class
  dropout: 0.0
  attention_dropout: 0.0
  drop_path: 0.0
  init: timm
  position_resize: antialiased
  mlp_ratio: 4.0
  patch_size: 4
  in_channels: 3
  embed_dim: 12
  depth: 2
  num_heads: 3
  mlp_dim: 24
  qkv_bias: true
  qk_scale: 0.0
  activation: gelu
  layer_norm_eps: 1e-06
  layer_scale: 1.0
  class_token: true
  distillation_token: false
  registers: 4
  norm_after_pool: false
  stem: patch
preprocess:
  resize: squash
  crop_fraction: 1.0
  crop_rounding: down
  interpolation: bicubic
  mean: [0.48145466, 0.4578275, 0.40821073]
  std: [0.26862954, 0.26130258, 0.27577711]
  range: auto
  background: auto
  bands: auto
augment:
  crop_scale: 0.5
  crop_padding: 0
  flip: 0.0
  color_jitter: 0.0
  trivial: false
  erase: 0.0
  mixup: 0.0
  cutmix: 0.0
  fade_epochs: 0
train:
  epochs: 40
  batch_size: 32
  optimizer: adamw
  lr: 0.01
  schedule: linear
  warmup: 0.1
  min_warmup_steps: 20
  weight_decay: 0.05
  beta1: 0.9
  beta2: 0.999
  eps: 1e-08
  momentum: 0.9
  clip_norm: 1.0
  label_smoothing: 0.1
  layer_decay: 0.8
  freeze_blocks: 0
  ema_decay: 0.0
  balance_classes: false
  patience: 0
  holdout_fraction: 0.35
  recall: {level: 0.8}
  seed: 0
  max_steps: 0
  time_limit: 0.0
  micro_batch: auto
  log_steps: 40
  eval_epochs: 0
  save_steps: 70
  keep_checkpoints: 3
adapt:
  enabled: true
  passes: 1.0
  blocks: 1
  good_enough: 0.98
  reuse_activations: true
  patch_share: 1.0
  head_epochs: 6
  head_lr: 0.001
  survey_size: [16, 24]
  max_latency: 0.0
