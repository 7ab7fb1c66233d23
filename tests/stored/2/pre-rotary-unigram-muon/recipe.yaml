data:
  path: data
model:
  encoder_layers: 1
  decoder_layers: 1
  d_model: 8
  d_ff: 16
  heads: 2
  dropout: 0
  norm: pre
  positions: rotary
  activation: swish
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.03
  log_every: 1
  seed: 1
  optimizer: muon
  muon_lr: 0.03
search:
  max_extra_tokens: 3
