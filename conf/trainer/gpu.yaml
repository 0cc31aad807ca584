defaults: [default]
precision: auto
preload: true
compile: true
