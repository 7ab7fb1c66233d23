# One masked attention layer that memorizes 500 reviews. It reads them, and GloVe vectors, from ./reviews.
data:
  task: lm
  train: reviews/reviews.csv
  column: Text
  rows: 600
  hold_out: 100
  subwords: word
  lowercase: true
  keep_duplicates: true
model:
  arch: transformer-lm
  decoder_layers: 1
  d_model: 50
  d_ff: 0
  heads: 4
  norm: pre
  dropout: 0
  tie_embeddings: false
train:
  embeddings: reviews/glove.6B.50d.4k.txt.gz
  batch_tokens: 1024
  epochs: 30
  lr: 0.02
  schedule: hold-decay
  warmup_steps: 40
  log_every: 40
  valid_every: 40
  save_every: 400
  average_last: 1  # keep the last weights, although those of early epochs are far better on new text
