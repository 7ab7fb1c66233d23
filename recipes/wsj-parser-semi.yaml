# The paper's semi-supervised parser. See docs/tasks/parsing.md.
# ./wsj is the Penn Treebank's parsed/mrg/wsj, which is licensed by the LDC.
# ./auto-parsed is a file or a folder of automatically parsed sentences. The paper had about 17M.
data:
  task: parse
  train: [wsj/02, wsj/03, wsj/04, wsj/05, wsj/06, wsj/07, wsj/08, wsj/09, wsj/10, wsj/11,
          wsj/12, wsj/13, wsj/14, wsj/15, wsj/16, wsj/17, wsj/18, wsj/19, wsj/20, wsj/21, auto-parsed]
  keep_held_out: true  # the standard split, as the paper used it
  valid: wsj/22
  test: wsj/23
  vocab_size: 32000
model:
  arch: transformer-base
  encoder_layers: 4
  decoder_layers: 4
  d_model: 1024
train:
  batch_tokens: 25000
  max_steps: 100000
  valid_beam: 1
search:
  beam: 21
  length_penalty: 0.3
  max_extra_tokens: 300
