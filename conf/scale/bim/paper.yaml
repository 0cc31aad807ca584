# @package _global_
# As many scenes as the networks.
