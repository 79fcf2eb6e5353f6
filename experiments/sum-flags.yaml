description: What optimisation levels and fast maths do to a sum that fits in the cache
program: sum
choices:
  opt: all
  extra: all
constraints: ["opt != '-O0' or extra == ''"]
