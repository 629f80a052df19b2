# Small enough for a first look on two cores.
model.width: {choice: [32, 64]}
model.lstm_layers: {choice: [1, 2]}
model.ece_heads: {choice: [2, 4, 8]}
model.ia_heads: {choice: [1, 2, 4, 8]}
model.dropout: {low: 0.1, high: 0.3}
model.gaussian: {choice: [history, scores, none]}
loss.alpha: {low: 0.01, high: 1.0, log: true}
loss.beta: {low: 0.01, high: 1.0, log: true}
loss.epsilon: {low: 0.1, high: 10.0, log: true}
loss.noise_site: {choice: [attribution, input]}
train.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
train.epochs: 24
train.patience: 8
