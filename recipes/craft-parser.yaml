# A small constituency parser for a CPU. It reads the CRAFT treebank's three files from ./craft.
data:
  task: parse
  train: craft/craft.train.trees.gz
  valid: craft/craft.dev.trees.gz
  test: craft/craft.test.trees.gz
  max_length: 250
model:
  arch: transformer-tiny
  encoder_layers: 3
  decoder_layers: 3
  norm: pre
  positions: rotary
train:
  batch_tokens: 3072
  epochs: 10
  optimizer: muon
  muon_lr: 0.01
  lr: 8e-3
  weight_decay: 0.02
  label_smoothing: 0
  schedule: hold-decay
  warmup_steps: 100
  save_every: 800
  valid_beam: 1
search:
  length_penalty: 0.3
