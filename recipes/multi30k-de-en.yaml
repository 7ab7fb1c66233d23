# German to English image captions, in about five minutes on two CPU cores.
data:
  corpus: multi30k-de-en
  source: de
  target: en
model:
  arch: transformer-tiny
  encoder_layers: 3
  decoder_layers: 2
  d_ff: 512
  norm: pre
  positions: rotary
  dropout: 0.1
train:
  batch_tokens: 2048
  max_steps: 1060
  optimizer: muon
  muon_lr: 0.01
  lr: 8e-3
  weight_decay: 0.02
  schedule: hold-decay
  warmup_steps: 100
  save_every: 530
  log_every: 50
search:
  length_penalty: 1.4
  beam_margin: 2.5
