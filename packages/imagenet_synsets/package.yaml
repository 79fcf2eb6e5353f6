name: imagenet-synsets
description: ImageNet's 1,000 class ids in label order, for image sets with one folder per class id
tags: [imagenet-synsets]
file: "*synset*.txt"
