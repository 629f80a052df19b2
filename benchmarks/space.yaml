# The space on which searches are compared: every trial may run its full 12 epochs.
model.width: {choice: [64, 128, 256]}
model.lstm_layers: {choice: [1, 2, 3]}
model.ece_heads: {choice: [2, 4, 8]}
model.ia_heads: {choice: [1, 2, 4, 8]}
model.dropout: {low: 0.1, high: 0.5}
loss.alpha: {low: 0.01, high: 1.0, log: true}
loss.beta: {low: 0.01, high: 1.0, log: true}
loss.epsilon: {low: 0.1, high: 10.0, log: true}
train.lr: {low: 5.0e-5, high: 3.0e-3, log: true}
train.epochs: 12
train.patience: 12
