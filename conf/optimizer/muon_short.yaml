# For a run of under a thousand steps.
defaults: [muon, _self_]
method: { lr: 8.0e-3 }
