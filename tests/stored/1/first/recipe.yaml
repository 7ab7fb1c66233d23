data: {path: data}
model: {encoder_layers: 1, decoder_layers: 1, d_model: 4, d_ff: 4, heads: 1, dropout: 0}
train: {batch_tokens: 200, max_steps: 4, warmup_steps: 2, lr: 0.01, optimizer: muon, log_every: 1}
search: {max_extra_tokens: 0}
