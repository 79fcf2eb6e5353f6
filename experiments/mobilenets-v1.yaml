description: All 16 MobileNet v1 variants with both convolution methods, scored on every image found
program: mobilenets
choices:
  multiplier: all
  resolution: all
  conv_method: all
  batch_count: all
