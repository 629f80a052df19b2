# The paper's Tables IV and V.
full: {}
no_ece: {model.ece: false}
no_eae: {model.eae: false}
no_kl: {loss.alpha: 0}
no_adv: {loss.adversarial: false}
