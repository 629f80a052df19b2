# One part at a time, and then all context.
full: {}
no_lstm: {model.lstm: false}
no_global_attention: {model.global_attention: false}
no_intra: {model.intra: false}
no_inter: {model.inter: false}
no_gaussian: {model.gaussian: none}
no_context: {model.ece: false, model.eae: false}
