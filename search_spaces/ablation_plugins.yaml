# The +EAE rows of the paper's Table III, and Table V. With --config, that config is the only host.
hosts: [dialoguernn, dagerc]
alone: {model.eae: false, loss.adversarial: false}
+EAE: {model.eae: true, loss.adversarial: false}
+adv: {model.eae: false, loss.adversarial: true}
