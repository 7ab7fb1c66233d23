# The recurrent baseline, over lowercased words, with greedy search. Try model.attention=none and mean.
data:
  corpus: multi30k-de-en
  source: de
  target: en
  subwords: word
  vocab_size: 20000
  lowercase: true
  min_count: 2
  separate_vocabularies: true
model:
  arch: gru
  attention: dot
  d_model: 128
  d_hidden: 256
  dropout: 0.2
train:
  batch_tokens: 2048
  epochs: 5
  optimizer: muon
  muon_lr: 0.01
  lr: 8e-3
  weight_decay: 0.02
  schedule: hold-decay
  warmup_steps: 50
  save_every: 200
  log_every: 50
search:
  beam: 1
