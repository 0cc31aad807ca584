defaults: [csi]
multiplicative: true
