name: mobilenet-weights
description: Trained MobileNet v1 and v2 classifiers, as .tflite files
tags: [weights, mobilenet]
detect: detect.py
