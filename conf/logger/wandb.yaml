wandb: true
mode: ${oc.env:WANDB_MODE,offline} # online sends runs to your account; `wandb sync` does so later
project: isp
entity: null
group: ${oc.env:ISP_LAUNCH} # by default, one for each command, so a sweep's jobs share it
