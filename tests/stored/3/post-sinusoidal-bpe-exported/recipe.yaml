data:
  path: data
model:
  encoder_layers: 1
  decoder_layers: 1
  d_model: 8
  d_ff: 16
  heads: 2
  dropout: 0
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.03
  log_every: 1
  seed: 2
search: {}
