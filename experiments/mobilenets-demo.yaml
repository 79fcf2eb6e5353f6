description: A short tour of MobileNet v1 over batch size, resolution and multiplier
program: mobilenets
choices:
  multiplier: [0.5, 1.0]
  resolution: [128, 224]
  batch_size: [1, 4]
max_time: 1
