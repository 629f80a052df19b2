# hcan.train repeats the first final run with this config and --seed 0 --threads 1 --device cpu
format: 1
encoder:
  model: FacebookAI/roberta-base
  epochs: 2
  lr: 5e-05
  batch_size: 32
  frozen_share: 0.34
  max_tokens: 128
  context: 256
  seed: 0
model:
  backbone: ece
  width: 64
  lstm_layers: 1
  ece_heads: 8
  ia_heads: 8
  dropout: 0.12644633258647126
  gaussian: history
  causal: false
  ece: true
  lstm: true
  global_attention: true
  eae: true
  intra: true
  inter: true
loss:
  alpha: 0.1717168290883559
  beta: 0.029523470200737784
  epsilon: 0.5443456228151525
  noise_site: attribution
  adversarial: true
train:
  lr: 0.0038917397726072325
  batch_size: 32
  epochs: 18
  patience: 6
  weight_decay: 0.0
  metric: weighted
