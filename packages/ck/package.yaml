description: The programs, data sets and library packages in Collective Knowledge (CK) repositories
tags: [ck]
# CK's own tags, such as dataset or opencl, must not answer the requirements of other programs.
required_tag: ck
help: Give the folder that holds your CK repositories.
detect: detect.py
exported: true
