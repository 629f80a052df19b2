# hcan.train repeats the first final run with this config and --seed 0 --threads 1 --device cpu
format: 1
encoder:
  model: FacebookAI/roberta-large
  epochs: 4
  lr: 1e-05
  batch_size: 32
  frozen_share: 0.0
  max_tokens: 128
  context: 0
  seed: 0
model:
  backbone: ece
  width: 128
  lstm_layers: 1
  ece_heads: 8
  ia_heads: 1
  dropout: 0.42824009098606197
  gaussian: scores
  causal: false
  ece: true
  lstm: true
  global_attention: true
  eae: true
  intra: true
  inter: true
loss:
  alpha: 0.01843848928978659
  beta: 0.019647264403196363
  epsilon: 0.2270368727496714
  noise_site: attribution
  adversarial: true
train:
  lr: 0.002084227859596913
  batch_size: 32
  epochs: 18
  patience: 6
  weight_decay: 0.0
  metric: weighted
