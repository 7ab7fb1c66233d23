data:
  path: data
model:
  arch: gru
  d_model: 8
  d_hidden: 12
  attention: dot
  dropout: 0.0
train:
  batch_tokens: 200
  max_steps: 2
  epochs: null
  seed: 1
  label_smoothing: 0.1
  init_from: null
  freeze: null
  embeddings: null
  source_embeddings: null
  rescale_embeddings: true
  freeze_embeddings: false
  optimizer: adam
  lr: 0.03
  muon_lr: 0.01
  schedule: inverse-sqrt
  warmup_steps: 2
  decay_fraction: 0.7
  adam_beta1: 0.9
  adam_beta2: 0.98
  adam_epsilon: 1.0e-09
  weight_decay: 0.0
  clip_norm: null
  log_every: 1
  save_every: 1500
  valid_every: null
  valid_beam: null
  bleu_tokenize: null
  select_by: bleu
  patience: null
  keep_checkpoints: 5
  average_last: null
  precision: auto
  micro_batch_tokens: null
  compile: false
search:
  beam: 4
  length_penalty: 0.6
  max_extra_tokens: 3
  beam_margin: null
