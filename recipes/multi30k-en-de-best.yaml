# English to German image captions, tokenized as papers score them, in about 75 minutes on two CPU cores.
data:
  corpus: multi30k-en-de-tok
  source: en
  target: de
model:
  arch: transformer-tiny
  encoder_layers: 4
  decoder_layers: 3
  d_model: 160
  heads: 5
  d_ff: 384
  norm: pre
  positions: rotary
  dropout: 0.3
train:
  batch_tokens: 3072
  max_steps: 6806
  subword_dropout: 0.1
  optimizer: muon
  muon_lr: 0.01
  lr: 8e-3
  weight_decay: 0.1
  schedule: hold-decay
  warmup_steps: 150
  save_every: 400
  valid_every: 800
  bleu_tokenize: none
search:
  beam: 5
  length_penalty: 2
  beam_margin: 4
