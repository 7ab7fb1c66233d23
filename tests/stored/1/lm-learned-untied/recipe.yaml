data:
  path: data
model:
  arch: transformer-lm
  dropout: 0
  decoder_layers: 2
  d_model: 8
  d_ff: 0
  heads: 2
  positions: learned
  max_positions: 24
  tie_embeddings: false
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.03
  log_every: 1
  seed: 1
search: {}
