# A new model from your own text. The vocabulary, the model and its training are chosen for the data and the time:
# nmtkit train auto data.train=PATH data.source=es data.target=gn train.minutes=20
train:
  auto: true
  optimizer: muon
  schedule: hold-decay
  valid_beam: 1
  select_by: chrf
search:
  beam_margin: 4
