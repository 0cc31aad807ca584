# Further keys, added with +trainer.KEY=, go to Lightning's Trainer.
epochs: 12
precision: 32-true # of the model alone; bf16-mixed, or auto for that where it is native
devices: 1 # more than one trains by DDP, with batch_size split between them
num_nodes: 1
workers: 0 # loader processes
preload: false # hold the training and validation sets on the device
compile: false # the model, unless a GPU already replays its step as CUDA graphs
