# @package _global_
# experiment=paper, as it stands.
