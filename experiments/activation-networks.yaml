description: ReLU on the 39 tensor shapes of AlexNet, LeNet5 and GoogLeNet, at three batch sizes
program: activation
choices:
  batch: [1, 4, 8]
cases:
  # AlexNet
  - shape: [55x55x96, 27x27x256, 13x13x384, 13x13x256, 4096x1x1]
  # LeNet5
  - shape: [500x1x1]
  # GoogLeNet
  - shape: [112x112x64, 56x56x64, 56x56x192, 28x28x64, 28x28x96, 28x28x128, 28x28x16, 28x28x32, 28x28x192,
            14x14x192, 14x14x96, 14x14x208, 14x14x16, 14x14x48, 14x14x64, 14x14x160, 14x14x112, 14x14x224, 14x14x24,
            14x14x128, 14x14x256, 14x14x144, 14x14x288, 14x14x32, 14x14x320, 7x7x256, 7x7x160, 7x7x320, 7x7x32,
            7x7x128, 7x7x384, 7x7x192, 7x7x48]
max_time: 1
