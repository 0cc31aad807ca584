# @package _global_
# What the studies share. Each scores networks of train.yaml, as in
# python -m isp.evaluate +study=table1 scale=small
defaults: [{ /scale: small }, _self_]

network: ???
seed: 0 # that the network was trained with
checkpoint: ${output}/networks/${network}-seed${seed}/model.ckpt
name: ${data.name}/${network}-seed${seed}-at${test_snr}dB
geometry: { kernel: richmond }
logger: { by: { method: "${network}", seed: "${seed}" } }
hydra: { mode: MULTIRUN }
