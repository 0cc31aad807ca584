wandb: false # every job writes its curves and scores to its own folder
