# @package _global_
data: { test: 2 }
