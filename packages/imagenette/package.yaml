description: fast.ai's photographs of ten ImageNet classes, mostly training images, so scores on them are too high
tags: [images, imagenet]
install:
  url: https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-160.tgz
  md5: e793b78cc4c9e9a4ccc0c1155377a412
  detected_by: imagenet-images
