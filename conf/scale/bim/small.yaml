# @package _global_
data: { test: 48 }
