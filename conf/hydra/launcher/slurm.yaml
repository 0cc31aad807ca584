# A sweep's jobs on a SLURM cluster, each with one GPU. It needs the `slurm` extra.
defaults: [submitit_slurm]

gres: gpu:1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240 # twice what the paper's training takes even on one CPU core
max_num_timeout: 3 # a job that runs out of time is queued again, and resumes
