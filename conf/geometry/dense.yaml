# The paper's domain, with enough antennas that any other's field is a mixture of theirs.
defaults: [paper]
sources: { count: 56 }
receivers: { count: 56 }
