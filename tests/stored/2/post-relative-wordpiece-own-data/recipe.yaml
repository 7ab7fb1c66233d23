data:
  subwords: wordpiece
  vocab_size: 325
  lowercase: true
  train: text/train
  valid: text/valid
  source: de
  target: en
model:
  encoder_layers: 1
  decoder_layers: 1
  d_model: 8
  d_ff: 16
  heads: 2
  dropout: 0
  positions: relative
  max_distance: 3
  d_k: 6
  d_v: 2
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.03
  log_every: 1
  seed: 1
search:
  max_extra_tokens: 3
