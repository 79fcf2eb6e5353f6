name: inference
description: Any .tflite or .onnx model on LiteRT, ONNX Runtime, Arm NN or OpenCL, checked against the host
deps:
  litert: {tags: [runtime, litert], when: "runtime == 'litert'"}
  onnxruntime: {tags: [runtime, onnxruntime], when: "runtime == 'onnxruntime'"}
  armnn: {tags: [runtime, armnn], when: "runtime == 'armnn'"}
  opencl: {tags: [opencl], when: "runtime == 'opencl'"}
  litert_reference: {tags: [reference, litert], when: "runtime != 'onnxruntime'", on_host: true, recommended: true}
  onnxruntime_reference:
    {tags: [reference, onnxruntime], when: "runtime == 'onnxruntime'", on_host: true, recommended: true}
  images: {tags: [images, imagenet], when: "task == 'classify'", on_host: true}
choices:
  model: {default: "", tune: false, help: a .tflite or .onnx file}
  runtime:
    default: auto
    values: [litert, onnxruntime, armnn, opencl]
    tune: false
    problem: false
    help: auto is litert for .tflite, and onnxruntime for .onnx
  precision:
    default: fp32
    values: [fp32, fp16, mixed]
    only: true
    tune: false
    help: for opencl; mixed stores halves and computes in fp32
  threads: {default: 0, values: [1, 2, 4, 8], min: 0, max: 1024, help: 0 is one for each CPU that it may use}
  backend: {default: "", tune: false, problem: false, help: "Arm NN's back end, or ONNX Runtime's execution provider"}
  batch_size: {default: 1, values: [1, 2, 4, 8, 16, 32, 64], min: 1, max: 1024, tune: false}
  dims: {default: "", tune: false, help: "the sizes of open axes, such as height:224+width:224"}
  inputs: {default: "", tune: false, help: an .npz file with an array for each input; otherwise they are seeded}
  task: {default: none, values: [none, classify], only: true, tune: false, help: classify scores an ImageNet classifier}
  preprocess:
    default: mobilenets
    values: [mobilenets, torchvision, caffe, unit, raw]
    only: true
    tune: false
    help: how classify scales pixels
  batch_count:
    default: all
    values: [all]
    pattern: 'all|[1-9]\d{0,8}'
    tune: false
    help: the batches that classify scores, as a number or all
  skip_images: {default: 0, min: 0, tune: false, help: "left out from the start of the set, in which the classes take turns"}
hooks: hooks.py
metrics:
  latency_ms: {unit: ms, better: lower, tails: [p99], help: "one inference of a whole batch, with its input already in place"}
  top1: {better: higher, optional: true, exact: true, help: the share of images whose class scored highest}
  top5: {better: higher, optional: true, exact: true, help: the share whose class was among the five highest}
  images: {optional: true, exact: true, help: the number scored}
  images_per_s: {unit: 1/s, better: higher, optional: true, help: for a model whose one input is a batch of images}
  inferences_per_s: {unit: 1/s, better: higher}
  load_ms: {unit: ms, better: lower, help: from starting to read the model until it is ready to run}
  first_ms: {unit: ms, better: lower, help: the first inference}
  peak_memory_mb: {unit: MB, better: lower, help: the largest resident size of the process}
  inference_mj: {unit: mJ, better: lower, optional: true, help: "the energy of one inference, where there are sensors"}
