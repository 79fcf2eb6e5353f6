name: coco-images
description: Photographs with boxes around objects, as a folder with annotations/instances_NAME.json and NAME/
tags: [images, coco]
detect: detect.py
