name: imagenet-images
description: Labelled photographs, as a folder with val.txt or with one sub-folder per class
tags: [images, imagenet]
deps:
  synsets: {tags: [imagenet-synsets], optional: true}
detect: detect.py
